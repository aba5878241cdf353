# The two records that every source produces. records.py gives NumPy the same layouts.
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

ctypedef const uint8_t[::1] Bytes  # indexed with bounds checks wherever the bytes come from outside

cpdef enum:  # link types, as numbered by tcpdump.org
    LINK_NULL = 0
    LINK_ETHERNET = 1
    LINK_DLT_RAW = 12
    LINK_RAW = 101
    LINK_WIFI = 105
    LINK_LOOP = 108
    LINK_COOKED = 113
    LINK_RADIOTAP = 127
    LINK_SOCKETCAN = 227
    LINK_IPV4 = 228
    LINK_IPV6 = 229
    LINK_COOKED_V2 = 276

cpdef enum:  # protocols
    ICMP = 1
    TCP = 6
    UDP = 17
    GRE = 47
    ESP = 50
    ICMPV6 = 58
    ARP = 0x0806  # these two are outside the range of IP protocol numbers
    GEONET = 0x8947

cpdef enum:  # TCP flags
    FIN = 0x01
    SYN = 0x02
    RST = 0x04
    PSH = 0x08
    ACK = 0x10
    URG = 0x20

cpdef enum:  # a packet's traits
    GROUP = 1  # sent to a multicast or broadcast address
    FRAGMENT = 2  # any part of a fragmented datagram
    RESPONSE = 4  # an ARP reply, an echo reply or an ICMP error
    UNREACHABLE = 8  # an ICMP error that quotes a packet: the ports are that packet's, turned round
    SEQUEL = 16  # a later fragment that has the ports of its first; without that one, it has none

cpdef enum:  # messages, each with its gist if it has one
    NO_MESSAGE = 0
    PUBLICATION  # MQTT; how many the packet holds, if all are as long as the first
    WORM  # a SYN whose sequence number is its target's address, as Mirai sends
    BANNER  # SSH
    # ARP and NDP. The gist is the MAC address that is claimed for `src`.
    SOLICITATION
    CLAIM  # a reply to one host
    ANNOUNCEMENT  # to all
    # DNS. The gist is a digest of the name, or of the answer, << 16 | the ID.
    QUERY
    ANSWER
    # From a client.
    PROBE  # a packet that only a scanner sends; a bit that tells which sort
    REQUEST  # HTTP or RTSP; a digest of its target
    INJECTION  # a request whose target holds an exploit
    POLL  # Modbus; a digest of what it asks for
    TRY  # a digest of a password
    HIDDEN_TRY  # a digest of what shows of one, such as its size
    FORM  # likewise, in a web request
    # From a server.
    PROMPT  # for a password
    DENIAL
    GRANT  # or a client's message that shows it
    CHALLENGE  # HTTP 401
    SUCCESS
    NO_SUCH_PAGE
    NO_SUCH_REGISTER

cpdef enum:  # sorts of probe
    NO_FLAGS = 1
    SYN_WITH_END = 2
    FIN_WITHOUT_ACK = 4
    ODD_ECHO = 8
    ICMP_INQUIRY = 16
    FIRST_GREETING = 32

cpdef enum:
    MAC_PREFIX = 1  # the first word of 100::/64, a range that no packet may use; the second is the MAC address << 16

cdef struct Packet:
    int64_t time_ns
    uint64_t src[2]  # 16 bytes in network order; IPv4 is mapped into ::ffff:0:0/96, and a MAC behind MAC_PREFIX
    uint64_t dst[2]
    uint64_t station  # the sender's MAC address << 16 | its VLAN; under 1 << 16 on a link with no addresses
    uint64_t gist
    uint32_t payload  # bytes after the transport header, by the IP header's count
    uint16_t src_port  # an echo's identifier stands for both ports
    uint16_t dst_port
    uint16_t protocol
    uint8_t detail  # TCP flags, ICMP type, ARP operation, or the protocol of the packet that an error quotes
    uint8_t traits
    uint16_t trace  # two bits that a true stream keeps steady, then a digest of what it changes in every packet
    uint8_t message
    uint8_t next_hop  # a digest of the receiver's MAC address; 0 if the link does not give it

cdef inline uint8_t hop_digest(uint64_t station) noexcept:
    return (station >> 16) * 0x9E3779B97F4A7C15ULL >> 56 | 1

cpdef enum:  # a frame's traits
    EXTENDED = 1
    FD = 2
    REMOTE = 4
    ERROR = 8

cpdef enum:  # classes of error, which an error frame has for its ID; linux/can/error.h lists the rest
    BUS_OFF = 0x40
    BUS_ERROR = 0x80

cdef struct Frame:
    int64_t time_ns
    uint32_t can_id
    uint8_t length
    uint8_t traits
    uint8_t bus  # index into the source's list of bus names
    uint8_t label  # 1 if the file itself calls it an attack; for scoring, and never read by detection
    uint64_t data[8]  # 64 bytes in wire order, zero past `length`

cpdef enum:
    BATCH_RECORDS = 4096
    MAX_STANDARD_ID = 0x7FF
    MAX_ID = 0x1FFFFFFF

ctypedef Packet[::1] Packets
ctypedef Frame[::1] Frames
