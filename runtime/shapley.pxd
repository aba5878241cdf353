cimport cython
from libc.stdint cimport int32_t

from runtime.kernel cimport Doubles, Node


@cython.final
cdef class TreeShap:
    cdef object tables
    cdef Node* nodes
    cdef Doubles leaves, shares, points, weights, levels, kept, values
    cdef int32_t* row
    cdef int32_t* level_of
    cdef Py_ssize_t width, column, count, feature_count

    cdef void split(self, int32_t index, int32_t level) noexcept
    cdef inline Doubles level(self, Py_ssize_t number) noexcept
