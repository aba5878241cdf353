from libc.stdint cimport uint8_t, uint64_t

from capture.records cimport Packet

cdef enum:
    EXCERPT_BYTES = 180  # of a payload; a live capture keeps this many behind any usual headers
    PADDING = 16  # zeros after an excerpt, so that a fixed offset is never out of bounds

cdef struct Excerpt:
    uint8_t text[EXCERPT_BYTES + PADDING]
    int size
    bint whole

ctypedef char Target[EXCERPT_BYTES + PADDING]

cdef uint8_t OPENERS[256]  # whether a TCP message that `read_tcp` knows can begin with this byte

cdef inline uint64_t mixed(uint64_t digest, uint64_t word) noexcept:
    digest = (digest ^ word) * 0x9E3779B97F4A7C15ULL
    return digest ^ digest >> 32

cdef void read_tcp(Packet* packet, Excerpt* excerpt) noexcept
cdef void read_dns(Packet* packet, Excerpt* excerpt) noexcept
