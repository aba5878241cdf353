cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

from capture.records cimport Packet
from features.counters cimport MEASURES
from features.network.flows cimport Flow
from features.table cimport Entry, Key, Table
from features.windows cimport RowWriter, Windows

cdef struct Device:
    uint64_t address[2]  # the first that it had
    uint64_t mac
    int64_t first_step  # counted, like the next, in time watched
    int64_t last_step
    int64_t half
    int64_t lookup_ns  # when it last looked up a name that it is known to use
    int64_t spoiled_half
    int64_t seasoned  # it was learned for hours
    float counts[3][MEASURES]  # in this half period, and in the two before
    float limits[MEASURES]  # all zero while it is being learned
    float peaks[MEASURES]
    float clean_peaks[MEASURES]  # leaving out the time around an incident

ctypedef float Measures[MEASURES]
ctypedef uint64_t[::1] Words
ctypedef uint64_t[:, ::1] WordRows
ctypedef Device[::1] DeviceArray


@cython.final
cdef class Devices:
    cdef readonly Windows windows
    cdef readonly Table addresses, acquaintances
    cdef readonly bint learning
    cdef readonly int count
    cdef readonly int64_t watched_steps, turned_away
    cdef object array
    cdef DeviceArray devices
    cdef int64_t last_step

    cdef int tick(self, RowWriter writer) except -1
    cdef Device* find(self, uint64_t* address, bint create) noexcept
    cdef void alias(self, uint64_t* address, Device* device) noexcept
    cdef void claim(self, Packet* packet) noexcept
    cdef void look_up(self, Packet* packet) noexcept
    cdef Entry* meet(self, Device* device, uint64_t* peer, uint64_t tag, bint* news) noexcept
    cdef void report(self, Flow* flow, Key* ends, float* counts, int64_t time_ns) noexcept
    cdef void account(self, Device* device, Device* other, Flow* flow, Key* ends, int side, float* counts, int64_t time_ns) noexcept
    cdef void read(self, Key* key, float* gauges) noexcept
