cimport cython

from fastmix._kernels.blocks cimport Shape
from fastmix._kernels.family cimport Family
from fastmix._kernels.feature_tiles cimport Reader
from fastmix._kernels.matrix cimport Span
from fastmix._kernels.simd cimport vec

cpdef enum Structure:
    FULL
    DIAGONAL
    SPHERICAL


@cython.final
cdef class GaussianFamily(Family):
    cdef Structure structure
    cdef bint tied, pools, wide
    cdef Py_ssize_t d, n_covariances, covariance_size, block, stride
    cdef Py_ssize_t n_chunks, partial_size, second_size
    cdef const double* weights
    cdef const double* means
    cdef const double* covariances
    cdef const double* factors  # of the precisions: upper triangular, or 1 / standard deviation
    cdef double* log_norms
    cdef double* whitened_means
    cdef double* collapsed
    cdef double* precisions  # of wide, diagonal data
    cdef double* own_factors
    cdef double* roots
    cdef double* partials  # each: log-likelihood, masses (3, g), first and second moments

    cdef int lay_out(self, int structure, bint tied) except -1
    cdef void factorise(self, Py_ssize_t k) noexcept nogil
    cdef void prepare(self) noexcept nogil
    cdef bint is_scaled(self) noexcept nogil
    cdef void measure(self, vec* x, Shape shape, vec* distances) noexcept nogil
    cdef void measure_wide(self, Span rows, Reader* reader, vec* distances) noexcept nogil
    cdef void to_log_densities(
        self, vec* scores, Shape shape, Py_ssize_t size, vec* saved
    ) noexcept nogil
    cdef void gather_wide(
        self, Span rows, Reader* reader, const vec* shares, double* first
    ) noexcept nogil
    cdef void gather_block(
        self, vec* x, Shape shape, vec* shares, vec* weights, double* first
    ) noexcept nogil
    cdef void gather_pooled(
        self, vec* x, Shape shape, vec* shares, vec* weights, double* second
    ) noexcept nogil
    cdef void maximise(self, double* updated) noexcept nogil
    cdef void add_pooled_scatter(
        self, const double* second, double weight, double* out
    ) noexcept nogil
