from fastmix._kernels.simd cimport vec


cdef enum:
    FEATURE_STEP = 16  # rows of parameters are padded to a multiple of this


cdef struct Tile:
    # A row for each sample, and features along the rows.
    const double* x
    Py_ssize_t n_samples, n_features, stride


cdef void project(
    Tile tile, const double* mean, const double* precision, const double* loadings,
    Py_ssize_t n_factors, Py_ssize_t row_size, double* distances, double* projections,
    Py_ssize_t stride,
) noexcept nogil
cdef void gather(
    Tile tile, const double* mean, const double* shares, const double* coefficients,
    Py_ssize_t n_coefficients, Py_ssize_t stride, double* products, double* squares,
    Py_ssize_t row_size,
) noexcept nogil
