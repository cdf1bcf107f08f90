"""Distances to thresholded centroids.

With z = (x - mean) / (s + s0) and the shrunken offset d', the score of a class is, up to a term
that all classes share, -2 m (z . d') + m^2 (d' . d') - 2 log(prior).
"""

from libc.math cimport copysign, fabs
from libc.string cimport memset

from fastmix._kernels.matrix cimport Matrix, picked, span
from fastmix._kernels.simd cimport (
    LANES, STRIP, add_scaled, allocate, ceil_div, load_some, release, round_up, splat, store_some,
    total, vec, vexp, vmax,
)

cdef enum:
    PATH_FEATURES = 64
    SCORE_FEATURES = 512


cdef inline Py_ssize_t last_below(
    const double* thresholds, Py_ssize_t size, double value
) noexcept nogil:
    """The index of the last threshold under `value`, given that the first one is."""
    cdef Py_ssize_t low = 0, half
    while size > 1:
        half = size // 2
        low += half if thresholds[low + half] < value else 0
        size -= half
    return low


def path_products(
    Matrix X,
    const Py_ssize_t[::1] samples,
    const double[::1] mean,
    const double[::1] spread,
    const double[:, ::1] offsets,
    const double[::1] thresholds,
    bint is_hard,
    double[:, :, ::1] products,
    double[:, ::1] norms,
):
    """z . d' and d' . d' at every threshold, in one sweep over the features.

    A feature is filed under the last threshold t that it survives, by its sign and its excess
    e = |d| - thresholds[t]. At any lower threshold |d'| is e plus the gap between the two, so
    running sums from the top threshold down give the whole path.

    mean, spread : (n_features,); spread is s + s0
    offsets : (n_classes, n_features), the unshrunken d
    thresholds : (n_thresholds,), ascending
    products : (n_thresholds, n_classes, n_samples), written
    norms : (n_thresholds, n_classes), written
    """
    cdef Py_ssize_t n_samples = samples.shape[0], n_classes = offsets.shape[0]
    cdef Py_ssize_t n_thresholds = thresholds.shape[0], n_vectors = ceil_div(n_samples, LANES)
    cdef Py_ssize_t padded = n_vectors * LANES
    # A bin holds sum(z sign e) and sum(z sign) for each sample, then sum(1), sum(e), sum(e^2).
    cdef Py_ssize_t bin_size = 2 * padded + 8
    cdef double* tile = allocate(PATH_FEATURES * padded + n_thresholds * n_classes * bin_size)
    cdef double* bins = tile + PATH_FEATURES * padded
    cdef Py_ssize_t block, first, width, j, k, t, v
    cdef double d, excess, sign, gap, factor, centre
    cdef double* held
    cdef double* above
    cdef vec* z
    with nogil:
        for block in range(ceil_div(X.n_features, PATH_FEATURES)):
            first = block * PATH_FEATURES
            width = min(<Py_ssize_t>PATH_FEATURES, X.n_features - first)
            X.read_transposed(picked(&samples[0], n_samples), span(first, width), tile, padded)
            for j in range(width):
                z = <vec*>tile + j * n_vectors
                centre, factor = mean[first + j], 1 / spread[first + j]
                for k in range(n_classes):
                    d = offsets[k, first + j]
                    if fabs(d) <= thresholds[0]:
                        continue
                    t = last_below(&thresholds[0], n_thresholds, fabs(d))
                    excess, sign = fabs(d) - thresholds[t], copysign(factor, d)
                    held = bins + (t * n_classes + k) * bin_size
                    for v in range(n_vectors):
                        (<vec*>held)[v] += (z[v] - centre) * (sign * excess)
                        (<vec*>held)[n_vectors + v] += (z[v] - centre) * sign
                    held += 2 * padded
                    held[0] += 1
                    held[1] += excess
                    held[2] += excess * excess
        for t in range(n_thresholds - 1, -1, -1):
            for k in range(n_classes):
                held = bins + (t * n_classes + k) * bin_size
                if t + 1 < n_thresholds:
                    above, gap = held + n_classes * bin_size, thresholds[t + 1] - thresholds[t]
                    add_scaled(held, above, 1, bin_size)
                    add_scaled(held, above + padded, gap, padded)
                    above += 2 * padded
                    held[2 * padded + 1] += gap * above[0]
                    held[2 * padded + 2] += gap * (2 * above[1] + gap * above[0])
                gap = thresholds[t] * is_hard  # what a survivor gets back
                for j in range(n_samples):
                    products[t, k, j] = held[j] + gap * held[padded + j]
                held += 2 * padded
                norms[t, k] = held[2] + gap * (2 * held[1] + gap * held[0])
    release(tile)


def linear_scores(
    Matrix X,
    const double[::1] mean,
    const double[:, ::1] coefficients,
    const double[::1] intercepts,
    double[:, ::1] scores,
):
    """scores = (X - mean) @ coefficients.T + intercepts. Returns whether all are finite."""
    cdef Py_ssize_t n_classes = coefficients.shape[0]
    cdef Py_ssize_t stride = round_up(min(X.n_features, <Py_ssize_t>SCORE_FEATURES), LANES)
    cdef double* tile = allocate((STRIP + 1 + n_classes) * stride)
    cdef double* centre = tile + STRIP * stride
    cdef double* weights = centre + stride
    cdef Py_ssize_t block, first, width, strip, row, height, i, k, v, n_vectors = stride // LANES
    cdef vec sums[STRIP]
    cdef double probe = 0
    with nogil:
        for block in range(ceil_div(X.n_features, stride)):
            first = block * stride
            width = min(stride, X.n_features - first)
            memset(centre, 0, (1 + n_classes) * stride * sizeof(double))
            add_scaled(centre, &mean[first], 1, width)
            for k in range(n_classes):
                add_scaled(weights + k * stride, &coefficients[k, first], 1, width)
            for strip in range(ceil_div(X.n_samples, STRIP)):
                row = strip * STRIP
                height = min(<Py_ssize_t>STRIP, X.n_samples - row)
                X.read(span(row, height), span(first, width), tile, stride)
                for k in range(n_classes):
                    for i in range(STRIP):
                        sums[i] = splat(0)
                    for v in range(ceil_div(width, LANES)):
                        for i in range(STRIP):
                            sums[i] += (
                                (<vec*>tile)[i * n_vectors + v] - (<vec*>centre)[v]
                            ) * (<vec*>weights)[k * n_vectors + v]
                    for i in range(height):
                        if block == 0:
                            scores[row + i, k] = intercepts[k]
                        scores[row + i, k] += total(sums[i])
                        probe += total(sums[i]) * 0
    release(tile)
    return probe == 0


def to_probabilities(double[:, ::1] scores):
    """Each row of log probabilities, up to a constant, becomes probabilities."""
    cdef Py_ssize_t g = scores.shape[1], size = scores.shape[0] * g, i, k
    cdef double* flat = &scores[0, 0]
    cdef double peak, mass
    with nogil:
        for i in range(scores.shape[0]):
            peak = flat[i * g]
            for k in range(1, g):
                peak = max(peak, flat[i * g + k])
            for k in range(g):
                flat[i * g + k] -= peak
        for i in range(ceil_div(size, LANES)):
            store_some(
                flat + i * LANES,
                vexp(vmax(load_some(flat + i * LANES, size - i * LANES), splat(-1000))),
                size - i * LANES,
            )
        for i in range(scores.shape[0]):
            mass = 0
            for k in range(g):
                mass += flat[i * g + k]
            for k in range(g):
                flat[i * g + k] /= mass
