cimport cython
from libc.stdint cimport int64_t

from capture.records cimport Bytes, Packet, Packets

cdef enum:
    ETHER_IPV4 = 0x0800
    ETHER_ARP = 0x0806
    ETHER_VLAN = 0x8100
    ETHER_IPV6 = 0x86DD
    ETHER_MPLS = 0x8847
    ETHER_PPPOE = 0x8864
    ETHER_QINQ = 0x88A8
    ETHER_OLD_QINQ = 0x9100
    PPP_IPV4 = 0x21
    PPP_IPV6 = 0x57
    IPV6_HOP_BY_HOP = 0
    IPV6_ROUTING = 43
    IPV6_FRAGMENT = 44
    IPV6_OPTIONS = 60

ctypedef int Outcome

cdef enum:  # outcomes
    PARSED = 0
    NOT_IP = 1  # sound, but nothing that the features use: spanning tree, LLDP and the like
    MALFORMED = 2
    UNSUPPORTED = 3


cdef class PacketParser:
    cdef readonly int64_t records, skipped
    cdef readonly dict unsupported
    cdef Bytes data
    cdef object batch
    cdef Packets slots
    cdef Py_ssize_t count, end, wire_end
    cdef Packet* packet

    @cython.final
    cdef int parse(self, Py_ssize_t start, Py_ssize_t size, Py_ssize_t wire_size, int link, int64_t time_ns) except -1
    @cython.final
    cdef inline int be16(self, Py_ssize_t at) except -1
    @cython.final
    cdef inline int copy_address(self, void* target, Py_ssize_t at, int size) except -1
    @cython.final
    cdef inline Outcome parse_link(self, Py_ssize_t at, int link) except -1
    @cython.final
    cdef inline Outcome parse_ethertype(self, Py_ssize_t at, int ethertype) except -1
    @cython.final
    cdef Outcome parse_ip(self, Py_ssize_t at) except -1
    @cython.final
    cdef Outcome parse_arp(self, Py_ssize_t at) except -1
    @cython.final
    cdef inline Outcome parse_ipv4(self, Py_ssize_t at) except -1
    @cython.final
    cdef Outcome parse_ipv6(self, Py_ssize_t at) except -1
    @cython.final
    cdef inline Outcome parse_transport(self, Py_ssize_t at, Py_ssize_t size) except -1
    @cython.final
    cdef int parse_icmp(self, Py_ssize_t at) except -1
    @cython.final
    cdef int parse_quote(self, Py_ssize_t at) except -1
