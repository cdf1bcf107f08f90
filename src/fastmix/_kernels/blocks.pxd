from fastmix._kernels.simd cimport LANES, STRIP, vec


cdef enum:
    STRIP_SAMPLES = STRIP * LANES


cdef struct Shape:
    # A block has a row for each variable, and samples along the rows in whole strips.
    Py_ssize_t n_rows, n_vectors, stride


cdef inline Shape with_rows(Shape shape, Py_ssize_t n_rows) noexcept nogil:
    shape.n_rows = n_rows
    return shape


cdef void whiten(
    const vec* x, Shape shape, const double* mean, const double* factor, vec* whitened,
    vec* distances,
) noexcept nogil
cdef void scaled_distances(
    const vec* x, Shape shape, const double* mean, const double* factor, vec* distances
) noexcept nogil
cdef void add_products(const vec* a, const vec* b, Shape shape, double* lower) noexcept nogil
cdef void add_moments(
    const vec* x, Shape shape, const double* mean, const vec* weights, double* first,
    double* second,
) noexcept nogil
cdef void centre_and_weigh(
    const vec* x, Shape shape, const double* mean, const vec* weights, vec* centred,
    vec* weighted, double* first,
) noexcept nogil
cdef double row_total(const vec* row, Py_ssize_t n_vectors) noexcept nogil
cdef double log_product(const double* values, Py_ssize_t size, Py_ssize_t step) noexcept nogil
cdef void eliminate(double* upper, Py_ssize_t size, Py_ssize_t j) noexcept nogil
cdef void invert_upper(const double* upper, Py_ssize_t size, double* inverse) noexcept nogil
cdef void invert_root(double* upper, Py_ssize_t size, double* root) noexcept nogil
