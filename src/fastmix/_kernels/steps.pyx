"""Single steps on parameters in the caller's own arrays, for Python and for compiled callers.

Each returns a `Status`, and writes new parameters only if that is OK. They may overwrite the old.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, copysign, fabs, isfinite, log
from libc.string cimport memcpy

from fastmix._kernels.factor cimport FactorFamily
from fastmix._kernels.family cimport SHARES
from fastmix._kernels.gaussian cimport FULL, SPHERICAL, GaussianFamily
from fastmix._kernels.matrix cimport Span, piece, span
from fastmix._kernels.samples cimport Samples
from fastmix._kernels.seeding cimport BLOCK, STRIDE, measure, scratch_size
from fastmix._kernels.simd cimport ceil_div

cnp.import_array()


cdef inline double* data(array) noexcept:
    return NULL if array is None else <double*>cnp.PyArray_DATA(<cnp.ndarray>array)


cdef inline cnp.ndarray zeros(cnp.npy_intp size):
    return cnp.PyArray_ZEROS(1, &size, cnp.NPY_DOUBLE, 0)


cdef bint all_finite(const double* values, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t i, n_bad = 0
    for i in range(size):
        n_bad += values[i] - values[i] != 0
    return n_bad == 0


cdef double total_if_weights(const double* values, Py_ssize_t size) noexcept nogil:
    """The sum, or 0 if any is negative or not finite."""
    cdef Py_ssize_t i, n_bad = 0
    cdef double total = 0
    for i in range(size):
        n_bad += not values[i] >= 0
        total += values[i]
    return total if n_bad == 0 and isfinite(total) else 0


cdef bint are_shares(const double* weights, Py_ssize_t g) noexcept nogil:
    return fabs(total_if_weights(weights, g) - 1) <= 1e-6


cdef Samples samples_of(Matrix X, Call* call):
    """None if the options are not valid."""
    cdef Samples samples = Samples(X)
    if call.sample_weight != NULL:
        samples.weights = call.sample_weight
        with nogil:
            samples.total_weight = total_if_weights(call.sample_weight, X.n_samples)
    return samples if samples.total_weight > 0 and 0 <= call.ridge < INFINITY else None


cdef cnp.ndarray floors_of(Matrix X, Call* call):
    cdef cnp.npy_intp[2] shape = [4, X.n_features]
    cdef cnp.ndarray floors = cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)
    cdef Py_ssize_t j
    for j in range(X.n_features):
        data(floors)[3 * X.n_features + j] = call.ridge
    return floors


cdef void exchange(double* vector, double* part, Py_ssize_t size, bint outward) noexcept nogil:
    memcpy(part if outward else vector, vector if outward else part, size * sizeof(double))


cdef void move_normals(
    GaussianFamily family, double* vector, Normals parts, bint outward
) noexcept nogil:
    cdef Py_ssize_t g = family.n_components, head = g * (1 + family.d)
    exchange(vector, parts.weights, g, outward)
    exchange(vector + g, parts.means, g * family.d, outward)
    exchange(vector + head, parts.covariances, family.n_parameters - head, outward)


cdef bint is_symmetric(const double* matrices, Py_ssize_t count, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t k, i, j
    cdef const double* matrix
    cdef double apart
    for k in range(count):
        matrix = matrices + k * d * d
        for i in range(d):
            for j in range(i):
                apart = matrix[i * d + j] - matrix[j * d + i]
                if not apart / matrix[i * d + i] * apart <= 1e-12 * matrix[j * d + j]:
                    return False
    return True


cdef int normal_step(
    Matrix X, Call* call, int structure, bint tied, Normals current, Normals* updated,
    double* posterior, spread,
) except -1:
    """The E-step, which fills `posterior`, and the M-step into `updated`; either may be NULL."""
    cdef Samples samples = samples_of(X, call)
    if samples is None or not are_shares(current.weights, call.n_components):
        return BAD_ARGUMENT
    cdef GaussianFamily family = GaussianFamily(
        samples, call.n_components, structure, tied, floors_of(X, call), call.n_workers, spread
    )
    cdef Py_ssize_t size = family.n_parameters, k
    cdef cnp.ndarray held = zeros(2 * size)
    cdef double* start = data(held)
    move_normals(family, start, current, False)
    if not all_finite(start, size):
        return BAD_ARGUMENT
    with nogil:
        family.load(start)
    for k in range(family.n_covariances):
        if family.collapsed[k]:
            return NOT_POSITIVE
    if structure == FULL and not is_symmetric(current.covariances, family.n_covariances, family.d):
        return NOT_POSITIVE
    family.posterior = posterior
    call.log_likelihood = family.step_once(NULL, NULL if updated == NULL else start + size)
    if not (isfinite(call.log_likelihood) and all_finite(start + size, size)):
        return NOT_FINITE
    if updated != NULL:
        move_normals(family, start + size, updated[0], True)
    return OK


cdef int normal_m_step(
    Matrix X, Call* call, int structure, bint tied, const double* shares, Normals updated, spread
) except -1:
    """One pass finds the means, and a second the moments about them."""
    cdef Samples samples = samples_of(X, call)
    cdef Py_ssize_t g = call.n_components, d = X.n_features, k
    cdef double total
    with nogil:
        total = total_if_weights(shares, X.n_samples * g)
    if samples is None or total == 0:
        return BAD_ARGUMENT
    floors = floors_of(X, call)
    cdef GaussianFamily rough = GaussianFamily(
        samples, g, SPHERICAL, True, floors, call.n_workers, spread
    )
    cdef GaussianFamily family = GaussianFamily(
        samples, g, structure, tied, floors, call.n_workers, spread
    )
    cdef Py_ssize_t size = family.n_parameters
    cdef cnp.ndarray held = zeros(2 * size)
    cdef double* about = data(held)
    cdef double* result = about + size
    for k in range(g):
        samples.read_sample(0, result + g + k * d)
    rough.assignment = family.assignment = SHARES
    rough.shares = family.shares = shares
    rough.weights, rough.means = result, result + g
    rough.step_once(NULL, about)
    if not all_finite(about, size):
        return NOT_FINITE
    samples.total_weight *= total_if_weights(about, g)
    if samples.total_weight == 0:
        return BAD_ARGUMENT
    family.weights, family.means = about, about + g
    family.step_once(NULL, result)
    if not all_finite(result, size):
        return NOT_FINITE
    move_normals(family, result, updated, True)
    return OK


cdef void move_analyzers(
    FactorFamily family, double* vector, Analyzers parts, bint outward
) noexcept nogil:
    cdef Py_ssize_t g = family.g, p = family.p, q = family.q, size = family.row_size, k, a, j
    cdef double* rows = vector + family.head
    cdef double* loadings
    exchange(vector, parts.weights, g, outward)
    for k in range(g):
        exchange(rows + k * size, parts.means + k * p, p, outward)
        exchange(
            rows + (g * (1 + q) + (0 if family.shared else k)) * size, parts.uniquenesses + k * p,
            p, outward,
        )
        loadings = rows + (g + k * q) * size
        for j in range(p):
            for a in range(q):
                exchange(loadings + a * size + j, parts.loadings + (k * p + j) * q + a, 1, outward)


cdef int analyzer_step(
    Matrix X, Call* call, Py_ssize_t q, bint shared, Analyzers current, Analyzers updated, spread
) except -1:
    cdef Samples samples = samples_of(X, call)
    cdef Py_ssize_t g = call.n_components, p = X.n_features, j
    if samples is None or not are_shares(current.weights, g):
        return BAD_ARGUMENT
    for j in range(g * p):
        if not current.uniquenesses[j] > 0:
            return NOT_POSITIVE
    for j in range(p, g * p if shared else 0):
        if current.uniquenesses[j] != current.uniquenesses[j - p]:
            return BAD_ARGUMENT
    cdef FactorFamily family = FactorFamily(
        samples, g, q, shared, floors_of(X, call), call.n_workers, spread
    )
    cdef Py_ssize_t size = family.n_parameters
    cdef cnp.ndarray held = zeros(2 * size)
    cdef double* start = data(held)
    move_analyzers(family, start, current, False)
    if not all_finite(start, size):
        return BAD_ARGUMENT
    call.log_likelihood = family.step_once(start, start + size)
    if not (isfinite(call.log_likelihood) and all_finite(start + size, size)):
        return NOT_FINITE
    move_analyzers(family, start + size, updated, True)
    return OK


cdef int centroid_distances(
    Matrix X, Py_ssize_t g, const double* centre, const double* scale, const double* offsets,
    const double* errors, const double* priors, double threshold, double* scores,
) except -1:
    cdef Py_ssize_t p = X.n_features, block, k, j
    if not (
        all_finite(centre, p) and all_finite(scale, p) and all_finite(offsets, g * p)
        and all_finite(errors, g) and are_shares(priors, g) and isfinite(threshold)
        and threshold >= 0
    ):
        return BAD_ARGUMENT
    cdef Samples samples = Samples(X)
    cdef cnp.ndarray held = zeros((g + 1) * p + g + scratch_size(samples, g))
    cdef double* multiplier = data(held)
    cdef double* centroids = multiplier + p
    cdef double* penalties = centroids + g * p
    cdef double* distances = penalties + g
    cdef double d
    cdef bint positive = True, finite = True
    cdef Span rows
    with nogil:
        for j in range(p):
            multiplier[j] = 1 / scale[j]
            positive &= scale[j] > 0
        samples.centre, samples.multiplier, samples.scale = centre, multiplier, scale
        for k in range(g):
            penalties[k] = -2 * log(priors[k])
            for j in range(p):
                d = offsets[k * p + j]
                centroids[k * p + j] = errors[k] * copysign(max(fabs(d) - threshold, 0), d)
        for block in range(ceil_div(X.n_samples, BLOCK) if positive else 0):
            rows = piece(span(0, X.n_samples), block, BLOCK)
            measure(samples, rows, centroids, g, distances, distances + g * STRIDE)
            for k in range(g):
                finite &= all_finite(distances + k * STRIDE, rows.size)
                for j in range(rows.size):
                    scores[(rows.start + j) * g + k] = distances[k * STRIDE + j] + penalties[k]
    return NOT_POSITIVE if not positive else OK if finite else NOT_FINITE


# For Python. Arrays are C-ordered float64 of the right shapes.

cdef inline Call call_of(Py_ssize_t g, tuple options):
    return Call(g, options[2], data(options[0]), options[1], 0)


def normals(
    Matrix X, int structure, bint tied, tuple current, tuple updated, posterior, tuple options,
    spread,
):
    """`options` is the sample weights, the ridge and the workers. Gives a status and likelihood."""
    cdef Call call = call_of(len(current[0]), options)
    cdef Normals new
    if updated is not None:
        new = Normals(data(updated[0]), data(updated[1]), data(updated[2]))
    status = normal_step(
        X, &call, structure, tied, Normals(data(current[0]), data(current[1]), data(current[2])),
        NULL if updated is None else &new, data(posterior), spread,
    )
    return status, call.log_likelihood


def normals_from_shares(
    Matrix X, int structure, bint tied, shares, tuple updated, tuple options, spread
):
    cdef Call call = call_of(len(updated[0]), options)
    return normal_m_step(
        X, &call, structure, tied, data(shares),
        Normals(data(updated[0]), data(updated[1]), data(updated[2])), spread,
    )


cdef inline Analyzers analyzers_of(tuple parts):
    return Analyzers(data(parts[0]), data(parts[1]), data(parts[2]), data(parts[3]))


def analyzers(Matrix X, bint shared, tuple current, tuple updated, tuple options, spread):
    cdef Call call = call_of(len(current[0]), options)
    status = analyzer_step(
        X, &call, current[2].shape[2], shared, analyzers_of(current), analyzers_of(updated), spread
    )
    return status, call.log_likelihood


def centroids(Matrix X, centre, scale, offsets, errors, priors, double threshold, scores):
    return centroid_distances(
        X, len(priors), data(centre), data(scale), data(offsets), data(errors), data(priors),
        threshold, data(scores),
    )
