# The kinds of entity, and the counters that their windows hold. schema.py says what each counter means.

cpdef enum:
    COUNTERS = 20  # room in a window, for either domain
    COMMON = 8  # the first so many move with ordinary records, and the rest seldom
    RARE = COUNTERS - COMMON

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
    TCP_PACKETS
    UDP_PACKETS
    GROUP_PACKETS
    FRAGMENTS
    SYNS
    ARP_PACKETS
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
    TIMED
    DUE
    REPEATS
    FLAPS
    FLIPS
    UNKNOWN
    EARLY
    SURPLUS
    ODD_LENGTHS
    ODD_BITS
    OUTRANKING
    IDS
    UNKNOWN_IDS
    NEWCOMERS
