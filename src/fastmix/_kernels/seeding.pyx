"""Greedy k-means++ (Arthur and Vassilvitskii 2007), one centre to a call."""

from libc.string cimport memset

from fastmix._kernels.blocks cimport STRIP_SAMPLES, Shape, scaled_distances
from fastmix._kernels.feature_tiles cimport (
    TILE_FEATURES, WIDE, Analyzer, Reader, Tile, buffer_size, project, read_tile,
)
from fastmix._kernels.matrix cimport Span, piece, span
from fastmix._kernels.samples cimport Samples
from fastmix._kernels.simd cimport LANES, allocate, ceil_div, dot, release, round_up, vec

cdef enum:
    BLOCK = 128
    STRIDE = BLOCK + LANES


cdef inline double weight_of(Samples samples, Py_ssize_t i) noexcept nogil:
    return 1 if samples.weights == NULL else samples.weights[i]


cdef Py_ssize_t draw(Samples samples, const double* nearest, double target) noexcept nogil:
    """The sample at which the running sum of weight * nearest passes `target`."""
    cdef Py_ssize_t i, last = 0
    for i in range(samples.n_samples):
        if weight_of(samples, i) * nearest[i] > 0:
            last = i
            target -= weight_of(samples, i) * nearest[i]
            if target < 0:
                break
    return last


cdef void measure(
    Samples samples, Span rows, const double* centres, Py_ssize_t n_centres, double* distances,
    double* buffer,
) noexcept nogil:
    cdef Py_ssize_t d = samples.n_features, i, c
    cdef Shape shape = Shape(d, round_up(rows.size, STRIP_SAMPLES) // LANES, STRIDE // LANES)
    cdef Reader reader = Reader(buffer, -1, -1)
    cdef Span band
    cdef Tile tile
    if d < WIDE:
        samples.read_block(rows, span(0, d), shape, <vec*>buffer)
        for c in range(n_centres):
            scaled_distances(
                <vec*>buffer, shape, centres + c * d, NULL, <vec*>(distances + c * STRIDE)
            )
        return
    memset(distances, 0, n_centres * STRIDE * sizeof(double))
    for i in range(ceil_div(d, TILE_FEATURES)):
        band = piece(span(0, d), i, TILE_FEATURES)
        tile = read_tile(samples, rows, band, &reader)
        for c in range(n_centres):
            project(
                tile, Analyzer(centres + c * d + band.start, NULL, NULL, 0, 0), c, n_centres,
                distances + c * STRIDE, NULL, 0,
            )


cdef void sweep(
    Samples samples, const double* centres, Py_ssize_t n_centres, bint is_first, bint by_distance,
    double* nearest, double* potentials, double* distances,
) noexcept nogil:
    """The sum of weight * nearest if each centre were added. A lone centre is added."""
    cdef Py_ssize_t block, c, i
    cdef double* row
    cdef double weights[BLOCK]
    cdef Span rows
    memset(potentials, 0, n_centres * sizeof(double))
    for block in range(ceil_div(samples.n_samples, BLOCK)):
        rows = piece(span(0, samples.n_samples), block, BLOCK)
        for i in range(rows.size):
            weights[i] = weight_of(samples, rows.start + i)
        measure(samples, rows, centres, n_centres, distances, distances + n_centres * STRIDE)
        for c in range(n_centres):
            row = distances + c * STRIDE
            for i in range(0 if by_distance else rows.size):
                row[i] = row[i] > 0
            for i in range(0 if is_first else rows.size):
                row[i] = min(row[i], nearest[rows.start + i])
            potentials[c] += dot(row, weights, rows.size)
            if n_centres == 1:
                for i in range(rows.size):
                    nearest[rows.start + i] = row[i]


def add_centre(
    Samples samples, double[::1] nearest, const double[::1] draws, bint is_first,
    bint by_distance, double[::1] centre,
):
    """Try one candidate for each draw and keep the best. Returns the new potential.

    nearest : (n_samples,), squared distance to the nearest centre, updated; ones at first
    draws : uniform on 0 .. the potential, which is sum(weight * nearest)
    by_distance : if False, `nearest` only marks the samples that differ from every centre
    centre : (n_features,), written
    """
    cdef Py_ssize_t d = samples.n_features, n_trials = draws.shape[0], c, j, best = 0
    cdef Py_ssize_t size = n_trials * STRIDE + (d * STRIDE if d < WIDE else buffer_size(samples))
    cdef double* tiles = allocate(size + n_trials * (d + 1))
    cdef double* potentials = tiles + size
    cdef double* known = &nearest[0]
    cdef double* candidates = potentials + n_trials
    with nogil:
        for c in range(n_trials):
            samples.read_sample(draw(samples, known, draws[c]), candidates + c * d)
        if n_trials > 1:
            sweep(samples, candidates, n_trials, is_first, by_distance, known, potentials, tiles)
            for c in range(n_trials):
                if potentials[c] < potentials[best]:
                    best = c
        sweep(samples, candidates + best * d, 1, is_first, by_distance, known, potentials, tiles)
        for j in range(d):
            centre[j] = candidates[best * d + j]
    potential = potentials[0]
    release(tiles)
    return potential
