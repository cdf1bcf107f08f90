from fastmix._kernels.matrix cimport Span
from fastmix._kernels.samples cimport Samples
from fastmix._kernels.simd cimport LANES

cdef enum:
    BLOCK = 128
    STRIDE = BLOCK + LANES

cdef Py_ssize_t scratch_size(Samples samples, Py_ssize_t n_centres) noexcept nogil
cdef void measure(
    Samples samples, Span rows, const double* centres, Py_ssize_t n_centres, double* distances,
    double* buffer,
) noexcept nogil
