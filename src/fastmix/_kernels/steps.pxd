from fastmix._kernels.matrix cimport Matrix

cpdef enum Status:
    OK
    BAD_ARGUMENT
    NOT_FINITE
    NOT_POSITIVE

cdef struct Call:
    # What the mixture steps share.
    Py_ssize_t n_components, n_workers
    const double* sample_weight  # may be NULL
    double ridge
    double log_likelihood  # written

cdef struct Normals:
    double* weights
    double* means
    double* covariances

cdef struct Analyzers:
    double* weights
    double* means
    double* loadings
    double* uniquenesses

cdef int normal_step(
    Matrix X, Call* call, int structure, bint tied, Normals current, Normals* updated,
    double* posterior, spread,
) except -1
cdef int normal_m_step(
    Matrix X, Call* call, int structure, bint tied, const double* shares, Normals updated, spread
) except -1
cdef int analyzer_step(
    Matrix X, Call* call, Py_ssize_t q, bint shared, Analyzers current, Analyzers updated, spread
) except -1
cdef int centroid_distances(
    Matrix X, Py_ssize_t g, const double* centre, const double* scale, const double* offsets,
    const double* errors, const double* priors, double threshold, double* scores,
) except -1
