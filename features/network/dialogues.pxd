cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from capture.records cimport Packet
from features.network.flows cimport Flow
from features.table cimport Entry, Key, Table
from features.windows cimport Windows

cdef struct Count:  # it begins again after a pause
    int64_t step
    uint32_t value

cdef struct Misses:  # different requests that failed
    uint64_t digests[2]  # a bit for each
    Count excess  # over the requests that succeeded

cdef struct Dialogue:  # of a client, a server and its port
    Entry entry
    Count tries
    Count changes  # tries that were unlike the two before
    Count denials
    Count challenges
    Count hasty_challenges
    Count exploits
    Count probes
    Misses pages
    Misses registers
    uint64_t sorts  # of probe
    uint64_t passwords[2]  # the gists of the last two tries
    uint64_t request  # the gist of the last
    int64_t grant_step
    uint32_t before_grant  # the guesses that led up to it
    uint32_t request_size
    bint resized  # it was for the same page as the one before, and of another size
    bint visible  # the last try showed its password


@cython.final
cdef class Dialogues:
    cdef readonly Windows windows
    cdef readonly Table table

    cdef void hear(self, Packet* packet, Flow* flow, bint reply) noexcept
    cdef int follow_ssh(self, Packet* packet, Flow* flow, bint from_server) noexcept
    cdef void note(self, Packet* packet, int message, bint from_server) noexcept
    cdef void read(self, Key* key, float* gauges) noexcept
