cimport cython

from fastmix._kernels.blocks cimport Shape
from fastmix._kernels.matrix cimport Matrix, Span
from fastmix._kernels.simd cimport vec


@cython.final
cdef class Samples:
    cdef Matrix X
    cdef readonly Py_ssize_t n_samples, n_features
    cdef public double total_weight
    cdef public object elsewhere
    cdef public bint is_part
    cdef const double[::1] held_centre, held_multiplier, held_weights
    cdef const double* centre
    cdef const double* multiplier
    cdef double* own_scale
    cdef const double* scale  # 1 / multiplier, or 0 for a feature that is ignored
    cdef const double* weights

    cdef void read_sample(self, Py_ssize_t i, double* out) noexcept nogil
    cdef void read_block(self, Span samples, Span features, Shape shape, vec* out) noexcept nogil
    cdef void read_weights(self, Span samples, Shape shape, vec* out) noexcept nogil
