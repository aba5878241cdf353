from libc.stdint cimport int64_t, uint64_t

cdef enum:  # a window's notes
    CONTACT_STEP = 0  # of a pair, as are the next three
    VAIN_PORTS = 1  # a bit for each, by a digest
    FIRST_VAIN_STEP = 2
    LAST_VAIN_STEP = 3
    LAST_PEER = 0  # of a source or a destination
    WORM_RUN = 1  # of a source, as is the next
    WORM_STEP = 2

cdef void note_port(int64_t* notes, uint64_t port, bint answered, int64_t step) noexcept
cdef void note_worm(int64_t* notes, int64_t step) noexcept
cdef int note_peer(int64_t* notes, uint64_t* peer) noexcept
cdef void read_trails(int64_t* notes, int kind, int64_t step, float* gauges) noexcept
