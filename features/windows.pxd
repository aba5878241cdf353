cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from features.counters cimport COMMON, COUNTERS, GAUGES, RARE
from features.table cimport Entry, Key, Table

cdef enum:
    SCALES = 3
    BUCKETS = 10
    LONGEST_STEPS = 600
    SAMPLES = 4
    NOTES = 4
    URGENT_NEWS = 200
    PAUSE_STEPS = 60

cdef enum:  # urgencies
    ROUTINE = 0
    NOTABLE = 1
    URGENT = 2

cdef struct Span:  # some of an entity's records
    int64_t first_ns
    int64_t count

cdef struct Window:
    Entry entry
    Span run  # marked since the last pause
    Span burst  # marked in the last step that had any
    int64_t last_ns
    uint32_t marked_step  # its low half, so that the buckets begin at a cache line
    uint32_t fresh  # marked since the last row
    uint32_t port_lead  # by how many of those records `port` is ahead of all others together
    uint16_t port
    uint8_t news
    uint8_t due  # 0, or 1 + Urgency
    uint8_t samples  # taken since the last row
    uint8_t common_held[SCALES]  # bit n: the bucket that was n old at entry.last_step has counts
    uint8_t rare_held[SCALES]
    float common[BUCKETS * COMMON]
    float rare[BUCKETS * RARE]
    int64_t notes[NOTES]  # for the owner

cdef struct Subject:  # whose row this is
    int64_t step
    int64_t time_ns
    Key key
    Span run
    Span burst
    int64_t last_ns
    uint32_t fresh
    uint16_t port  # that most of the fresh records went to, or 0
    uint8_t kind
    uint8_t samples
    uint64_t sample[SAMPLES][2]

cdef struct Tidings:  # what goes with some counts
    int64_t first_ns  # of the marked records
    int64_t last_ns
    uint32_t records
    uint32_t marked
    uint32_t news
    uint16_t port
    bint notable

ctypedef float* Floats
ctypedef float Counts[COUNTERS]
ctypedef float Sums[SCALES * COUNTERS + GAUGES]
ctypedef Subject[::1] Subjects
ctypedef float[:, ::1] Rows


cdef class Gauges:
    cdef void read(self, int kind, Key* key, float* gauges) noexcept


@cython.final
cdef class RowWriter:
    cdef Gauges gauges
    cdef object sink, row_array, subject_array
    cdef Rows rows
    cdef Subjects subjects
    cdef int32_t[::1] numerators, denominators
    cdef int count

    cdef Subject* append(self, float* sums) except NULL
    cpdef flush(self)


@cython.final
cdef class Windows:
    cdef readonly Table table
    cdef public int64_t patience_ns
    cdef int kind
    cdef int64_t step
    cdef int current[SCALES]
    cdef int32_t[:, ::1] queues
    cdef int queued[3]
    cdef uint64_t[:, :, ::1] samples

    cdef void begin_step(self, int64_t step) noexcept
    cdef inline Window* at(self, int slot) noexcept
    cdef void expect(self, int slot) noexcept
    cdef void open(self, int slot, Key* key) noexcept
    cdef int find_or_open(self, Key* key, int hint) noexcept
    cdef inline Window* slid(self, int slot) noexcept
    cdef void add(self, int slot, float* counts, uint32_t records) noexcept
    cdef void count_once(self, int slot, int counter, int64_t previous_step) noexcept
    cdef float this_step(self, int slot, int counter) noexcept
    cdef void mark(self, int slot, int64_t first_ns, int64_t last_ns, uint32_t count) noexcept
    cdef void credit(self, int slot, float* counts, Tidings* tidings) noexcept
    cdef inline void vote(self, int slot, uint16_t port, uint32_t count) noexcept
    cdef int notice(self, Key* key, int64_t time_ns, uint16_t port) noexcept
    cdef void sample(self, int slot, uint64_t* value) noexcept
    cdef void schedule(self, int slot, uint32_t news, bint notable) noexcept
    cdef int64_t next_due(self) noexcept
    cdef int write_due(self, RowWriter writer, int64_t time_ns) except -1
    cdef int write(self, int slot, RowWriter writer, int64_t time_ns) except -1
