cimport cython
from libc.stdint cimport uint32_t

from fastmix._kernels.simd cimport LANES, vec


cdef enum:
    TILE = 16  # features worked on together
    TILE_VECTORS = TILE // LANES
    BUNDLE = 4  # rows whose sums grow side by side
    TABLE_GROUPS = 13  # groups of four samples tabulated at once: 26 kB, to stay in L1
    TABLE_SIZE = TABLE_GROUPS * 16 * TILE


@cython.final
cdef class Relabellings:
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t n_samples, n_subsets, n_groups
    cdef uint32_t* entries
    cdef double* outcomes

    cdef void sum_subsets(
        self, const vec* tile, Py_ssize_t first, Py_ssize_t count, vec* table, vec* sums
    ) noexcept nogil
    cdef void sum_products(
        self, const vec* tile, Py_ssize_t first, Py_ssize_t count, bint squared, vec* sums
    ) noexcept nogil
