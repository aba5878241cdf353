cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from capture.records cimport Packet
from features.extractor cimport Extractor
from features.table cimport Entry, Key, Table

cdef enum:
    EPHEMERAL_PORT = 32768  # and all above it
    LOOKAHEAD = 32  # packets whose table slots are fetched from memory together

cdef enum:  # milestones: each happens to a flow at most once
    OPENED = 1
    WAS_ANSWERED = 2
    WAS_REFUSED = 4
    SENT_DATA = 8
    GOT_DATA = 16
    HAS_ENDED = 32
    IS_STRAY = 64
    IS_ECHO = 128
    IS_LOGIN = 256
    IS_GROUP = 512
    IS_LINKED = 1024
    IS_WORM = 2048
    AWAITS_LOGIN = 4096  # this one passes, and so is never counted
    WAS_GRANTED = 8192
    IS_SSH = 16384

cdef struct Tally:  # of the current step
    uint32_t packets[2]  # from the initiator, from the responder
    uint32_t payload[2]
    uint32_t syns
    uint32_t fragments
    uint32_t rote
    uint16_t publications  # these two stop at their highest
    uint16_t web_requests

cdef struct Flow:  # 128 bytes. The key's ends are in sorted order; `flipped` says that b is the initiator.
    Entry entry
    Tally tally
    int32_t first_ns  # the initiator's first and last packets of this step, counted back from its end
    int32_t last_ns
    int32_t slots[4]  # where its windows last were, by IpKind
    uint16_t milestones
    uint16_t counted  # the milestones that the windows have heard of
    uint16_t trace  # of the initiator's last packet; dialogues.py has it for an SSH login
    uint8_t flipped
    uint8_t stage  # of an SSH login; otherwise, whether the initiator's last datagram was rote


cdef class FlowTracker(Extractor):
    cdef Table flows
    cdef int32_t[::1] active
    cdef int active_count

    @cython.final
    cdef inline Flow* flow_at(self, int slot) noexcept
    @cython.final
    cdef inline int track(self, Packet* packet, Key* key, int slot, bint flipped) except -1
    @cython.final
    cdef int32_t find_quoted(self, Packet* packet) noexcept
    @cython.final
    cdef void open_flow(self, Flow* flow, Packet* packet, bint flipped) noexcept
    cdef void inspect(self, Packet* packet, Flow* flow, bint reply) noexcept
    cdef void observe(self, Packet* packet) noexcept
    cdef void report(self, Flow* flow) noexcept
    cdef void expect(self, Flow* flow) noexcept
    @cython.final
    cdef void settle(self, Flow* flow) noexcept
    cdef int end_step(self) except -1
