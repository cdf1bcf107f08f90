"""The single steps on pointers and sizes, for other Cython modules to cimport."""

cimport numpy as cnp

from fastmix._kernels cimport steps
from fastmix._kernels.matrix cimport Matrix
from fastmix._kernels.steps cimport Analyzers, Call, Normals

from fastmix._core.exceptions import NonFiniteError

cnp.import_array()


cdef cnp.ndarray wrapped(const void* data, Py_ssize_t height, Py_ssize_t width, int kind):
    cdef cnp.npy_intp[2] shape = [height, width]
    return cnp.PyArray_SimpleNewFromData(2, shape, kind, <void*>data)


cdef Matrix matrix(const double* X, Py_ssize_t n, Py_ssize_t p):
    return Matrix(wrapped(X, n, p, cnp.NPY_DOUBLE))


cdef inline bint are_sizes(
    const double* X, Py_ssize_t n, Py_ssize_t p, Py_ssize_t g
) noexcept nogil:
    return X != NULL and n > 0 and p > 0 and g > 0


cdef inline bint are_normals(Normals parts, int covariance_type) noexcept nogil:
    return (
        parts.weights != NULL and parts.means != NULL and parts.covariances != NULL
        and FULL <= covariance_type <= TIED_SPHERICAL
    )


cdef inline bint are_analyzers(Analyzers parts) noexcept nogil:
    return NULL not in (parts.weights, parts.means, parts.loadings, parts.uniquenesses)


cdef Status failure(error) noexcept:
    if isinstance(error, MemoryError):
        return NO_MEMORY
    return NOT_FINITE if isinstance(error, NonFiniteError) else BAD_ARGUMENT


cdef Status normal_step(
    const double* X, Py_ssize_t n, Py_ssize_t p, Call call, int covariance_type, Normals current,
    Normals* updated, double* posterior, double* log_likelihood,
) noexcept nogil:
    cdef int status
    if not (
        are_sizes(X, n, p, call.n_components) and are_normals(current, covariance_type)
        and log_likelihood != NULL
        and (posterior != NULL if updated == NULL else are_normals(updated[0], covariance_type))
    ):
        return BAD_ARGUMENT
    with gil:
        try:
            status = steps.normal_step(
                matrix(X, n, p), &call, covariance_type // 2, covariance_type % 2, current, updated,
                posterior, None,
            )
        except Exception as error:
            return failure(error)
    log_likelihood[0] = call.log_likelihood
    return <Status>status


cdef Status e_step(
    const double* X, Py_ssize_t n, Py_ssize_t p, Py_ssize_t g, CovarianceType covariance_type,
    const double* weights, const double* means, const double* covariances,
    double* responsibilities, double* log_likelihood,
) noexcept nogil:
    return normal_step(
        X, n, p, Call(g, 1, NULL, 0, 0), covariance_type,
        Normals(<double*>weights, <double*>means, <double*>covariances), NULL, responsibilities,
        log_likelihood,
    )


cdef Status em_step(
    const double* X, Py_ssize_t n, Py_ssize_t p, Py_ssize_t g, CovarianceType covariance_type,
    const double* sample_weight, double reg_covar,
    const double* weights, const double* means, const double* covariances,
    double* new_weights, double* new_means, double* new_covariances, double* log_likelihood,
) noexcept nogil:
    cdef Normals updated = Normals(new_weights, new_means, new_covariances)
    return normal_step(
        X, n, p, Call(g, 1, sample_weight, reg_covar, 0), covariance_type,
        Normals(<double*>weights, <double*>means, <double*>covariances), &updated, NULL,
        log_likelihood,
    )


cdef Status m_step(
    const double* X, Py_ssize_t n, Py_ssize_t p, Py_ssize_t g, CovarianceType covariance_type,
    const double* sample_weight, double reg_covar, const double* responsibilities,
    double* new_weights, double* new_means, double* new_covariances,
) noexcept nogil:
    cdef Normals updated = Normals(new_weights, new_means, new_covariances)
    cdef Call call = Call(g, 1, sample_weight, reg_covar, 0)
    if not (
        are_sizes(X, n, p, g) and are_normals(updated, covariance_type) and responsibilities != NULL
    ):
        return BAD_ARGUMENT
    with gil:
        try:
            return <Status>steps.normal_m_step(
                matrix(X, n, p), &call, <int>covariance_type // 2, <int>covariance_type % 2,
                responsibilities, updated, None,
            )
        except Exception as error:
            return failure(error)


cdef Status factor_step(
    const double* X, Py_ssize_t n, Py_ssize_t p, Py_ssize_t g, Py_ssize_t q, bint shared,
    const double* sample_weight, double reg_covar,
    const double* weights, const double* means, const double* loadings, const double* uniquenesses,
    double* new_weights, double* new_means, double* new_loadings, double* new_uniquenesses,
    double* log_likelihood,
) noexcept nogil:
    cdef Analyzers current = Analyzers(
        <double*>weights, <double*>means, <double*>loadings, <double*>uniquenesses
    )
    cdef Analyzers updated = Analyzers(new_weights, new_means, new_loadings, new_uniquenesses)
    cdef Call call = Call(g, 1, sample_weight, reg_covar, 0)
    cdef int status
    if not (
        are_sizes(X, n, p, g) and q > 0 and are_analyzers(current) and are_analyzers(updated)
        and log_likelihood != NULL
    ):
        return BAD_ARGUMENT
    with gil:
        try:
            status = steps.analyzer_step(matrix(X, n, p), &call, q, shared, current, updated, None)
        except Exception as error:
            return failure(error)
    log_likelihood[0] = call.log_likelihood
    return <Status>status


cdef Status permutation_counts(
    const double* X, Py_ssize_t n, Py_ssize_t p, const int32_t* y, const int32_t* permutations,
    Py_ssize_t n_permutations, Statistic statistic, double s0, Alternative alternative,
    int64_t* counts,
) noexcept nogil:
    if not (
        are_sizes(X, n, p, n_permutations) and y != NULL and permutations != NULL and counts != NULL
        and WELCH <= statistic <= STUDENT and TWO_SIDED <= alternative <= LESS
    ):
        return BAD_ARGUMENT
    with gil:
        try:
            # The tie rule and the batches belong to the Python engine, which calls the kernel.
            from fastmix.steps import permutation_counts as count
            count(
                wrapped(X, n, p, cnp.NPY_DOUBLE), wrapped(y, 1, n, cnp.NPY_INT32)[0],
                wrapped(permutations, n_permutations, n, cnp.NPY_INT32),
                statistic=("welch", "student")[<int>statistic], s0=s0,
                alternative=("two-sided", "greater", "less")[<int>alternative],
                out=wrapped(counts, 1, p, cnp.NPY_INT64)[0],
            )
        except Exception as error:
            return failure(error)
    return OK


cdef Status centroid_scores(
    const double* X, Py_ssize_t n, Py_ssize_t p, Py_ssize_t g, const double* centre,
    const double* scale, const double* offsets, const double* errors, const double* priors,
    double threshold, double* scores,
) noexcept nogil:
    if not are_sizes(X, n, p, g) or NULL in (centre, scale, offsets, errors, priors, scores):
        return BAD_ARGUMENT
    with gil:
        try:
            return <Status>steps.centroid_distances(
                matrix(X, n, p), g, centre, scale, offsets, errors, priors, threshold, scores
            )
        except Exception as error:
            return failure(error)
