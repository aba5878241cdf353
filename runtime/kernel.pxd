from libc.stdint cimport int32_t

cdef enum:
    LANES = 16  # rows that walk a tree together, so that one row's wait for memory is another's work

cdef struct Node:
    int32_t threshold
    int32_t input
    int32_t left

ctypedef const int32_t[::1] Indices
ctypedef const int32_t[:, ::1] IndexTable
ctypedef const float[:, ::1] Rows
ctypedef const double[:, ::1] Leaves
ctypedef double[:, ::1] Margins
ctypedef int32_t[:, ::1] KeyTable
