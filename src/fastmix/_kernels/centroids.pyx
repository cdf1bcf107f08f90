"""Distances to thresholded centroids.

With z = (x - mean) / (s + s0) and the shrunken offset d', the score of a class is, up to a term
that all classes share, -2 m (z . d') + m^2 (d' . d') - 2 log(prior).
"""

from libc.math cimport copysign, fabs
from libc.string cimport memcpy, memset

from fastmix._kernels.feature_tiles cimport (
    TILE_FEATURES, Analyzer, Reader, buffer_size, project, read_tile,
)
from fastmix._kernels.matrix cimport Matrix, Span, picked, piece, span
from fastmix._kernels.samples cimport Samples
from fastmix._kernels.simd cimport (
    LANES, add_scaled, allocate, ceil_div, load_some, release, round_up, splat, store_some, vec,
    vexp, vmax,
)

cdef enum:
    PATH_FEATURES = 64
    SCORE_SAMPLES = 64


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
    cdef Samples samples = Samples(X)
    cdef Py_ssize_t g = coefficients.shape[0], block, part, i, k
    cdef Py_ssize_t row_size = round_up(min(X.n_features, <Py_ssize_t>TILE_FEATURES), LANES)
    cdef Py_ssize_t stride = round_up(min(X.n_samples, <Py_ssize_t>SCORE_SAMPLES), 8)
    cdef double* weights = allocate(g * (row_size + stride) + buffer_size(samples))
    cdef double* sums = weights + g * row_size
    cdef Reader reader = Reader(sums + g * stride, -1, -1)
    cdef Span rows, band
    cdef double probe = 0
    with nogil:
        for block in range(ceil_div(X.n_samples, SCORE_SAMPLES)):
            rows = piece(span(0, X.n_samples), block, SCORE_SAMPLES)
            memset(sums, 0, g * stride * sizeof(double))
            for part in range(ceil_div(X.n_features, TILE_FEATURES)):
                band = piece(span(0, X.n_features), part, TILE_FEATURES)
                for k in range(g):
                    memcpy(weights + k * row_size, &coefficients[k, band.start], band.size * 8)
                project(
                    read_tile(samples, rows, band, &reader),
                    Analyzer(&mean[band.start], NULL, weights, g, row_size), 0, 1, NULL, sums,
                    stride,
                )
            for i in range(rows.size):
                for k in range(g):
                    scores[rows.start + i, k] = sums[k * stride + i] + intercepts[k]
                    probe += sums[k * stride + i] * 0
    release(weights)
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
