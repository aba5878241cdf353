from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from features.table cimport Entry

cdef struct Sender:  # what is known of one ID
    Entry entry
    uint64_t steady[8]  # from the baseline: the payload bits that never changed, and their values
    uint64_t usual[8]
    uint64_t lengths[2]  # one bit for each length seen
    double period_ns  # 0 if it has none
    double frames_per_ns  # a token bucket: the most that the baseline allows for long, and at once
    double burst
    double credit
    int64_t last_ns
    uint64_t last[2][8]  # the last two payloads
    int32_t slot  # where its window last was
    uint8_t history  # how many of `last` are filled
