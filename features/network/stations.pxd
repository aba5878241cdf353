cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from capture.records cimport Packet
from features.table cimport Entry, Key, Table
from features.windows cimport Windows

cdef enum:
    QUESTIONS = 1024

cdef struct Holder:  # a MAC address that has stood for an IP address
    uint64_t mac
    uint64_t claimed  # the MAC address that it named, which is mostly the same
    int64_t seen_step
    int64_t claim_step  # its first claim since it last fell silent; 0 if only its IP packets were seen
    int64_t unasked_step  # its last claim that answered no question
    int64_t unasked_ns
    int64_t streak_step  # when such claims began to come in quick succession
    uint64_t told[2]  # whom the last of them went to
    uint32_t streak  # how many there have been since
    uint32_t pushes  # those of them that went to one host
    bint pushed  # the last went to one host, which the tap hears
    bint convicted

cdef struct Binding:  # of an IP address, on one VLAN
    Entry entry
    Holder holders[2]

cdef struct Use:
    uint64_t address[2]
    int64_t step

cdef struct Station:  # a MAC address, on one VLAN
    Entry entry
    Use uses[2][2]  # for IPv6 and for IPv4: the last address that it used, and the one before
    uint64_t home[2]  # an address that is its own
    uint64_t contested  # the last address that it answered for while the holder did too
    int64_t contest_step
    int64_t offence_step
    uint32_t contests
    uint32_t offences[3]  # the gauges from FORGED_CLAIMS on

cdef struct Lookup:  # a DNS query, by its client, server, port and ID; or, under SERVER_TAG, all of them to one server
    Entry entry
    uint64_t answer  # the first one's gist
    uint64_t station  # and its sender
    int64_t answer_step
    int queries_open
    uint8_t next_hop


@cython.final
cdef class Stations:
    cdef readonly Windows windows
    cdef Table bindings, stations, lookups
    cdef int64_t questions[QUESTIONS]
    cdef int64_t budget_step
    cdef int budget

    cdef void observe(self, Packet* packet) noexcept
    cdef bint claim(self, Packet* packet) noexcept
    cdef bint is_forged(self, Packet* packet, Holder* holder, Holder* rival, Station* station, bint asked) noexcept
    cdef void ask(self, Packet* packet) noexcept
    cdef bint wins_unfairly(self, Packet* packet, Holder* holder, Holder* rival, Station* station) noexcept
    cdef bint is_heard(self, Packet* packet) noexcept
    cdef Station* station_of(self, uint64_t station) noexcept
    cdef void look_up(self, Packet* packet) noexcept
    cdef void check_answer(self, Packet* packet, Lookup* lookup, Lookup* server) noexcept
    cdef void accuse(self, uint64_t sender, int offence, Packet* packet, bint on_link, uint32_t least) noexcept
    cdef void read(self, Key* key, float* gauges) noexcept
