# The kinds of entity, the counters that their windows hold, and the gauges that are read with each row.
# schema.py says what each means.

cpdef enum:
    COUNTERS = 25  # room in a window, for either domain
    COMMON = 8  # the first so many move with ordinary records, and the rest seldom
    RARE = COUNTERS - COMMON

cpdef enum:  # kinds of IP entity
    FLOW = 0
    PAIR = 1
    SOURCE = 2
    DESTINATION = 3
    DIALOGUE = 4
    STATION = 5
    DEVICE = 6

cpdef enum:  # IP counters
    PACKETS = 0
    BYTES
    REPLIES
    REPLY_BYTES
    TCP_PACKETS
    UDP_PACKETS
    ROTE
    PUBLICATIONS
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
    NEIGHBOURS
    REFLECTIONS
    WEB_REQUESTS

cpdef enum:  # IP gauges
    V2X = 0
    PORT_FOCUS
    WORMS
    CLOSED_PORTS
    GUESSES
    PROBE_SORTS
    MISSING_REGISTERS
    MISSING_PAGES
    EXPLOITS
    FORGED_CLAIMS
    RIVAL_ANSWERS
    UNASKED_ANSWERS
    STRANGE_UPLOAD  # from here on, a device's measures
    STRANGERS
    STRANGE_SERVICES
    STRANGE_FLOWS
    UPLOAD
    SESSIONS
    SENT_PACKETS
    VISITS
    MEASURES = VISITS + 1 - STRANGE_UPLOAD

cpdef enum:  # sorts of a device's acquaintance, in the top byte of its key's tag; the rest is the service or the name
    PEER = 0
    SERVICE = 1
    NAME = 2

cpdef enum:  # the tags of a device's windows
    DEEDS = 0
    VISITORS = 1
    UPLOADS = 2

cpdef enum:  # of devices
    HTTP_PORT = 80  # any device may come to use these two, for an update
    HTTPS_PORT = 443
    HALF_STEPS = 300  # a device's measures cover this half period and the one before

cpdef enum:  # kinds of CAN entity
    ID = 0
    BUS = 1

cpdef enum:  # CAN counters
    FRAMES = 0
    JUDGED
    KNOWN
    TIMED
    DUE
    IDLE
    FLIPS
    SURPLUS
    UNKNOWN
    CONFLICTS
    REPLAYED
    ODD_LENGTHS
    LEAPS
    MISCOUNTS
    BAD_CHECKSUMS
    NOISY
    OUTRANKING
    IDS
    UNKNOWN_IDS
    NEWCOMERS

cpdef enum:  # CAN gauges
    LEARNED = 0
    STRICTNESS
    DISORDER
    SUSPECT_BITS
    FRESH_SUSPECT_BITS
    ODD_BITS
    NEW_BITS
    RARITY
    LEAP
    RECORD
    PROOF
    SEAM
    AT_RAIL
    FROM_REST
    FROZEN
    STILLNESS
    JITTER
    RESTS
    WITNESS_CHANGES
    DRIFT
    JOINT_DRIFT
    SILENCE
    OVERDUE
    TENURE
    DROPOUTS
    AGE
    STIR
    SUDDEN_STIR
    USUAL_STIR
    STIR_SHARE
    FROZEN_SHARE
    SILENT_SHARE
    CROWDING
    COMPANY
    BUS_NEWCOMERS
    TAKEOVER
    FALSE_CLAIMS
    REQUESTS
    TRANSPORT_FAULTS
    COMMANDS
    PROBES
    KEY_GUESSES
    GAUGES
