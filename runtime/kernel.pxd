cimport cython
from libc.stdint cimport int32_t

cdef enum:
    LANES = 16  # walks that go together, so that one's wait for memory is another's work
    FEW_ROWS = 8  # below this, the lanes hold trees and not rows
    SHALLOW = 4  # levels between checks of whether every lane has reached its leaf

cdef struct Node:
    int32_t threshold
    int32_t input
    int32_t left

cdef struct Tree:
    int32_t root
    int32_t depth
    int32_t output

ctypedef const int32_t[:, ::1] IndexTable
ctypedef const double[:, ::1] Leaves
ctypedef const double[::1] Numbers
ctypedef const float[:, ::1] Rows
ctypedef double[:, ::1] Outputs
ctypedef int32_t* Integers
ctypedef double* Doubles

cdef int32_t key(int32_t bits, int32_t nan_key) noexcept


@cython.final
cdef class Walker:
    cdef object tables
    cdef Node* nodes
    cdef Tree* trees
    cdef double* leaves
    cdef double* base
    cdef int32_t* keys
    cdef Py_ssize_t tree_count, feature_count, width, outputs
    cdef bint sigmoid, softmax

    cdef inline void load(self, int32_t* row, Py_ssize_t lane) noexcept
    cdef inline void walk_rows(self, double* margins, Py_ssize_t lanes) noexcept
    cdef inline void walk_trees(self, double* margins) noexcept
    cdef inline void link(self, double* margins) noexcept
