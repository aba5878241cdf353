cimport cython
from libc.stdint cimport int64_t, uint16_t, uint64_t

from capture.payloads cimport Excerpt
from capture.records cimport BATCH_RECORDS, Bytes, Packet, Packets
from capture.sightings cimport Sightings

cdef enum:
    ETHER_IPV4 = 0x0800
    ETHER_ARP = 0x0806
    ETHER_ERSPAN_3 = 0x22EB
    ETHER_BRIDGED = 0x6558
    ETHER_VLAN = 0x8100
    ETHER_IPV6 = 0x86DD
    ETHER_MPLS = 0x8847
    ETHER_MPLS_GROUP = 0x8848
    ETHER_PPPOE = 0x8864
    ETHER_QINQ = 0x88A8
    ETHER_ERSPAN = 0x88BE
    ETHER_WSMP = 0x88DC
    ETHER_GEONET = 0x8947
    ETHER_OLD_QINQ = 0x9100
    PPP_IPV4 = 0x21
    PPP_IPV6 = 0x57
    IPV6_HOP_BY_HOP = 0
    IP_IN_IP = 4
    IPV6_IN_IP = 41
    IPV6_ROUTING = 43
    IPV6_FRAGMENT = 44
    AUTHENTICATION = 51
    IPV6_OPTIONS = 60
    DNS_PORT = 53
    GTP_PORT = 2152
    VXLAN_PORT = 4789
    LINUX_VXLAN_PORT = 8472
    MOST_TUNNELS = 4

ctypedef int Outcome

cdef enum:  # outcomes
    PARSED = 0
    NOT_IP = 1  # sound, but nothing that the features use: spanning tree, LLDP and the like
    MALFORMED = 2
    UNSUPPORTED = 3
    ENCRYPTED = 4


cdef class PacketParser:
    cdef readonly int64_t records, skipped, encrypted, passed_over, copies
    cdef readonly int last_link
    cdef readonly dict unsupported
    cdef Bytes data
    cdef object batch
    cdef Packets slots
    cdef Py_ssize_t count, end, wire_end
    cdef Packet* packet
    cdef Sightings sightings
    cdef Excerpt excerpt
    cdef uint64_t serials[BATCH_RECORDS]
    cdef uint64_t serial  # the IP header's identifier and fragment offset, then more that tells packets apart
    cdef uint16_t vlan  # for a source that gets the tag apart from the packet
    cdef int depth

    @cython.final
    cdef int parse(self, Py_ssize_t start, Py_ssize_t size, Py_ssize_t wire_size, int link, int64_t time_ns) except -1
    @cython.final
    cdef inline int be16(self, Py_ssize_t at) except -1
    @cython.final
    cdef inline uint64_t word_at(self, Py_ssize_t at) except? 1
    @cython.final
    cdef inline uint64_t mac_at(self, Py_ssize_t at) except? 1
    @cython.final
    cdef inline int copy_address(self, void* target, Py_ssize_t at) except -1
    @cython.final
    cdef inline int number_by_content(self, Py_ssize_t at, Py_ssize_t size) except -1
    @cython.final
    cdef int take_excerpt(self, Py_ssize_t at) except -1
    @cython.final
    cdef inline Outcome parse_link(self, Py_ssize_t at, int link) except -1
    @cython.final
    cdef inline int note_stations(self, Py_ssize_t sender, Py_ssize_t receiver) except -1
    @cython.final
    cdef Outcome parse_ethernet(self, Py_ssize_t at) except -1
    @cython.final
    cdef Outcome parse_wifi(self, Py_ssize_t at, bint padded) except -1
    @cython.final
    cdef Outcome parse_radiotap(self, Py_ssize_t at) except -1
    @cython.final
    cdef Outcome parse_ethertype(self, Py_ssize_t at, int ethertype) except -1
    @cython.final
    cdef Outcome parse_mpls(self, Py_ssize_t at) except -1
    @cython.final
    cdef Outcome parse_ip(self, Py_ssize_t at) except -1
    @cython.final
    cdef Outcome parse_arp(self, Py_ssize_t at) except -1
    @cython.final
    cdef Outcome parse_v2x(self, Py_ssize_t at) except -1
    @cython.final
    cdef inline Outcome parse_ipv4(self, Py_ssize_t at) except -1
    @cython.final
    cdef Outcome parse_ipv6(self, Py_ssize_t at) except -1
    @cython.final
    cdef Outcome parse_fragment(self, Py_ssize_t at, Py_ssize_t size, bint first) except -1
    @cython.final
    cdef inline Outcome parse_transport(self, Py_ssize_t at, Py_ssize_t size) except -1
    @cython.final
    cdef inline Outcome parse_tcp(self, Py_ssize_t at, Py_ssize_t size) except -1
    @cython.final
    cdef Outcome parse_datagram(self, Py_ssize_t at, Py_ssize_t size) except -1
    @cython.final
    cdef Outcome parse_icmp(self, Py_ssize_t at, Py_ssize_t size) except -1
    @cython.final
    cdef int parse_neighbour(self, Py_ssize_t at) except -1
    @cython.final
    cdef int parse_quote(self, Py_ssize_t at) except -1
    @cython.final
    cdef Outcome parse_tunnel(self, Py_ssize_t at) except -1
    @cython.final
    cdef Outcome parse_inner(self, Py_ssize_t at) except -1
