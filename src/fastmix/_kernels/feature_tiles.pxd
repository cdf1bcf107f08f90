from fastmix._kernels.matrix cimport Span
from fastmix._kernels.samples cimport Samples


cdef enum:
    WIDE = 48  # features from which vectors across them beat vectors across samples
    TILE_SAMPLES = 256
    TILE_FEATURES = 256
    FEATURE_STEP = 16  # the rows of a tile can be read to a multiple of this


cdef struct Tile:
    # A row for each sample, in the units of X. The three maps are NULL if those are standard.
    const double* x
    Py_ssize_t n_samples, n_features, stride
    const double* centre
    const double* scale
    const double* multiplier
    Py_ssize_t ahead  # how far along x lies the tile that will be wanted next


cdef struct Reader:
    # Scratch for one tile, and where in X its contents came from.
    double* buffer
    Py_ssize_t first_sample, first_feature


cdef struct Analyzer:
    # One component, from the tile's first feature on. A NULL precision means ones.
    const double* mean
    const double* precision
    const double* loadings
    Py_ssize_t n_factors, row_size


cdef inline Tile standard_tile(
    const double* x, Py_ssize_t n_samples, Py_ssize_t n_features, Py_ssize_t stride
) noexcept nogil:
    return Tile(x, n_samples, n_features, stride, NULL, NULL, NULL, 0)


cdef Py_ssize_t buffer_size(Samples samples) noexcept nogil
cdef Tile read_tile(Samples samples, Span rows, Span band, Reader* reader) noexcept nogil
cdef void project(
    Tile tile, Analyzer component, Py_ssize_t turn, Py_ssize_t n_turns, double* distances,
    double* projections, Py_ssize_t stride,
) noexcept nogil
cdef void add_distances(
    Tile tile, const double* centres, Py_ssize_t n_centres, Py_ssize_t row_size, double* distances,
    Py_ssize_t stride,
) noexcept nogil
cdef void gather(
    Tile tile, const double* mean, const double* shares, const double* coefficients,
    Py_ssize_t n_coefficients, Py_ssize_t stride, double* products, double* squares,
    Py_ssize_t row_size,
) noexcept nogil
