# The calls of `fastmix.steps`, for compiled callers:
#
#     from fastmix cimport cython_steps
#
# Arrays are C-ordered, with the shapes of the Python calls: X is (n, p), and there are g
# components or classes. Each function may be called with or without the GIL, from any thread, and
# uses only that thread. It holds the GIL briefly to set up, and returns a `Status`. New parameters
# are written only on success, and may overwrite the old. `sample_weight` may be NULL.

from libc.stdint cimport int32_t, int64_t

cdef enum Status:
    OK
    BAD_ARGUMENT  # a size, option or parameter, or a NULL array
    NOT_FINITE  # X has NaN or infinity, or values too large to square
    NOT_POSITIVE  # a covariance, uniqueness or scale
    NO_MEMORY

cdef enum CovarianceType:
    FULL
    TIED
    DIAG
    TIED_DIAG
    SPHERICAL
    TIED_SPHERICAL

cdef enum Statistic:
    WELCH
    STUDENT

cdef enum Alternative:
    TWO_SIDED
    GREATER
    LESS

cdef Status e_step(
    const double* X, Py_ssize_t n, Py_ssize_t p, Py_ssize_t g, CovarianceType covariance_type,
    const double* weights, const double* means, const double* covariances,
    double* responsibilities, double* log_likelihood,
) noexcept nogil

cdef Status m_step(
    const double* X, Py_ssize_t n, Py_ssize_t p, Py_ssize_t g, CovarianceType covariance_type,
    const double* sample_weight, double reg_covar, const double* responsibilities,
    double* new_weights, double* new_means, double* new_covariances,
) noexcept nogil

cdef Status em_step(
    const double* X, Py_ssize_t n, Py_ssize_t p, Py_ssize_t g, CovarianceType covariance_type,
    const double* sample_weight, double reg_covar,
    const double* weights, const double* means, const double* covariances,
    double* new_weights, double* new_means, double* new_covariances, double* log_likelihood,
) noexcept nogil

cdef Status factor_step(
    const double* X, Py_ssize_t n, Py_ssize_t p, Py_ssize_t g, Py_ssize_t q, bint shared,
    const double* sample_weight, double reg_covar,
    const double* weights, const double* means, const double* loadings, const double* uniquenesses,
    double* new_weights, double* new_means, double* new_loadings, double* new_uniquenesses,
    double* log_likelihood,
) noexcept nogil

cdef Status permutation_counts(
    const double* X, Py_ssize_t n, Py_ssize_t p, const int32_t* y, const int32_t* permutations,
    Py_ssize_t n_permutations, Statistic statistic, double s0, Alternative alternative,
    int64_t* counts,
) noexcept nogil

cdef Status centroid_scores(
    const double* X, Py_ssize_t n, Py_ssize_t p, Py_ssize_t g, const double* centre,
    const double* scale, const double* offsets, const double* errors, const double* priors,
    double threshold, double* scores,
) noexcept nogil
