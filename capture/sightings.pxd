cimport cython
from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t

from capture.records cimport Packet

cdef enum:
    RECENT_PACKETS = 2048
    RECENT_DATAGRAMS = 256
    TICK_SHIFT = 20  # a tick is about a millisecond

cdef struct Sighting:
    uint32_t fingerprint  # its two lowest bits count the copies
    uint32_t tick

cdef struct Datagram:  # one that came in fragments
    uint32_t fingerprint
    uint16_t src_port
    uint16_t dst_port


@cython.final
cdef class Sightings:
    cdef Sighting packets[RECENT_PACKETS]
    cdef Datagram datagrams[RECENT_DATAGRAMS]
    cdef uint32_t tunnelled[RECENT_DATAGRAMS]
    cdef int novelties
    cdef int64_t novelty_ns
    cdef uint64_t novelty  # a digest of the last

    cdef int drop_copies(self, Packet* packets, uint64_t* serials, int count) noexcept
    cdef inline bint is_copy(self, Packet* packet, uint64_t serial) noexcept
    cdef void join_fragment(self, Packet* packet, uint32_t identifier, bint first) noexcept
    cdef bint is_stuffing(self, Packet* inner, uint64_t serial) noexcept
