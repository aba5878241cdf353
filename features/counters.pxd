# The kinds of entity, and the counters that their windows hold. schema.py says what each counter means.

cpdef enum:
    COUNTERS = 20  # room in a window, for either domain

cpdef enum:  # kinds of IP entity
    FLOW = 0
    PAIR = 1
    SOURCE = 2
    DESTINATION = 3

cpdef enum:  # IP counters
    PACKETS = 0
    BYTES
    REPLIES
    REPLY_BYTES
    SYNS
    FRAGMENTS
    TCP_PACKETS
    UDP_PACKETS
    ARP_PACKETS
    GROUP_PACKETS
    FLOWS
    ANSWERED
    REFUSED
    EXCHANGES
    ENDED
    STRAYS
    ECHOES
    LOGINS
    PEERS
    PORTS

cpdef enum:  # kinds of CAN entity
    ID = 0
    BUS = 1

cpdef enum:  # CAN counters
    FRAMES = 0
    JUDGED
    KNOWN
    UNKNOWN
    TIMED
    DUE
    EARLY
    SURPLUS
    ODD_LENGTHS
    ODD_BITS
    REPEATS
    FLAPS
    FLIPS
    OUTRANKING
    IDS
    UNKNOWN_IDS
    NEWCOMERS
