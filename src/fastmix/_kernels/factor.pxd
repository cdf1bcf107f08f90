from fastmix._kernels.family cimport Family
from fastmix._kernels.feature_tiles cimport Analyzer, Reader, Tile
from fastmix._kernels.matrix cimport Span


cdef enum:
    PREPARE
    TALL_PASS
    WIDE_PROJECT
    WIDE_MEANS
    WIDE_LOADINGS
    WIDE_AGAIN  # no pass: the last one's sums still hold


cdef enum Cycle:
    SCORING
    MEANS
    LOADINGS


cdef struct Work:
    # One worker's scratch.
    Reader reader
    double* projected  # tall: for one block of samples
    double* moments  # wide: for one band of features
    double* spare


cdef class FactorFamily(Family):
    # Rescale B by the factors' fitted covariance (PX-EM; Liu, Rubin and Wu 1998). This is
    # still an ascent, and removes the slowest direction of plain EM.
    cdef public bint expands
    cdef bint shared, wide
    cdef Cycle cycle
    cdef Py_ssize_t g, p, q, head, row_size, n_uniquenesses, band_size, n_bands, n_chunks
    cdef Py_ssize_t stride, tile_size, projected_size, totals_size, partial_size
    cdef Py_ssize_t extra_start
    cdef const double* weights
    cdef const double* means
    cdef const double* loadings
    cdef const double* uniquenesses
    cdef double* updated
    cdef double* factor_scores
    cdef double* precisions  # 1 / D after the floors
    cdef double* zeros
    cdef double* settled  # wide: the shares of the last cycle 1, and then the means that they gave
    cdef double* band_partials  # each: floors hit, log |D^-1| (g), M - I (g, q, q), spare
    cdef double* partials  # tall: totals, then moments; wide: distances, then projections
    cdef double* projected  # wide: the sum of the partials
    cdef double* totals  # log-likelihood, masses (3, g), sum(tau u f f') (g, q, q), extras
    cdef double* half_log_dets
    cdef double* roots  # per component: upper triangular, with root root' = M^-1
    cdef double* inverses  # M^-1
    cdef double* solvers  # upper triangular, with solver solver' = (G' V G + M^-1)^-1

    cdef int lay_out(
        self, Py_ssize_t g, Py_ssize_t q, bint shared, Py_ssize_t extra_head,
        Py_ssize_t extra_totals, Py_ssize_t extra_rows,
    ) except -1
    cdef int load_features(self, const double* parameters) except -1 nogil
    cdef void prepare(self, Span band, double* sums, double* spare) noexcept nogil
    cdef void find_floors(self, Span band, Py_ssize_t u, double* floors) noexcept nogil
    cdef Analyzer analyzer(
        self, Py_ssize_t k, Span band, const double* means, Py_ssize_t n_factors
    ) noexcept nogil
    cdef bint is_settled(self) noexcept nogil
    cdef int finish_loadings(self) except -1 nogil
    cdef int expect(self, int wide_phase) except -1 nogil
    cdef Py_ssize_t used_size(self) noexcept nogil
    cdef void tall_pass(self, Span chunk, double* partial, Work* work) noexcept nogil
    cdef void wide_band(self, int phase, Span band, double* partial, Work* work) noexcept nogil
    cdef void project_tile(
        self, Tile tile, Span band, const double* means, Py_ssize_t n_factors, double* projected
    ) noexcept nogil
    cdef void shift_projections(self, Span band, double* projected, double* spare) noexcept nogil
    cdef void weigh(
        self, Span rows, double* projected, double* totals, double* spare
    ) noexcept nogil
    cdef void gather_tile(
        self, Tile tile, Span band, Cycle cycle, const double* projected, double* moments,
        Py_ssize_t size,
    ) noexcept nogil
    cdef double per_mass(self, Py_ssize_t k) noexcept nogil
    cdef void update_means(self, Span band, const double* moments, Py_ssize_t size) noexcept nogil
    cdef void find_solvers(self) noexcept nogil
    cdef void update_loadings(
        self, Span band, const double* moments, Py_ssize_t size
    ) noexcept nogil
