cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

cdef enum:
    NONE = -1
    SWEEP_SLOTS = 16
    CACHE_LINE = 64

ctypedef unsigned char[::1] Memory

cdef struct Key:
    uint64_t a[2]
    uint64_t b[2]
    uint64_t tag

cdef struct Entry:  # the first field of whatever a table holds; 64 bytes
    Key key
    int64_t last_step  # the owner keeps this and `worth` up to date
    uint32_t worth
    uint32_t bucket
    int32_t next
    uint32_t lists  # the owner's marks for the work lists that hold this slot; they outlive the key


@cython.final
cdef class Table:
    cdef readonly int capacity, used
    cdef readonly int64_t assigned, evicted
    cdef int hand, shift
    cdef int64_t idle_steps
    cdef size_t stride
    cdef object memory
    cdef char* slots
    cdef int32_t[::1] heads
    cdef uint32_t salt[10]
    cdef uint64_t multiplier

    cdef Entry* at(self, int slot) noexcept
    cdef inline uint32_t bucket_of(self, Key* key) noexcept
    cdef int find(self, Key* key) noexcept
    cdef inline int find_in(self, Key* key, uint32_t bucket) noexcept
    cdef void find_all(self, Key* keys, int count, int32_t* slots) noexcept
    cdef int find_near(self, Key* key, int hint) noexcept
    cdef int free_slot(self, int64_t step) noexcept
    cdef int vacancy(self, int64_t step) noexcept
    cdef Entry* assign(self, int slot, Key* key, int64_t step) noexcept
    cdef void* get(self, Key key, int64_t step) noexcept
    cdef void* get_or_add(self, Key key, int64_t step) noexcept
    cdef bint has_room(self, int slot, int64_t step) noexcept
    cdef int32_t* link_to(self, int slot, uint32_t bucket) noexcept
