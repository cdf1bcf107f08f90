"""Greedy k-means++ (Arthur and Vassilvitskii 2007), one centre to a call."""

from libc.string cimport memset

from fastmix._kernels.blocks cimport STRIP_SAMPLES, Shape, scaled_distances
from fastmix._kernels.matrix cimport Span, span
from fastmix._kernels.samples cimport Samples
from fastmix._kernels.simd cimport LANES, allocate, ceil_div, release, round_up, vec

cdef enum:
    BLOCK = 128
    BLOCK_FEATURES = 32
    STRIDE = BLOCK // LANES + 1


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


cdef void sweep(
    Samples samples, const double* centres, Py_ssize_t n_centres, bint is_first, bint by_distance,
    double* nearest, double* potentials, vec* scratch,
) noexcept nogil:
    """The sum of weight * nearest if each centre were added. A lone centre is added."""
    cdef Py_ssize_t d = samples.n_features, block, part, c, i
    cdef vec* distances = scratch + BLOCK_FEATURES * STRIDE
    cdef double* row
    cdef Span rows, features
    cdef Shape shape
    memset(potentials, 0, n_centres * sizeof(double))
    for block in range(ceil_div(samples.n_samples, BLOCK)):
        rows = span(block * BLOCK, min(<Py_ssize_t>BLOCK, samples.n_samples - block * BLOCK))
        memset(distances, 0, n_centres * STRIDE * sizeof(vec))
        for part in range(ceil_div(d, BLOCK_FEATURES)):
            features.start = part * BLOCK_FEATURES
            features = span(features.start, min(<Py_ssize_t>BLOCK_FEATURES, d - features.start))
            shape = Shape(features.size, round_up(rows.size, STRIP_SAMPLES) // LANES, STRIDE)
            samples.read_block(rows, features, shape, scratch)
            for c in range(n_centres):
                scaled_distances(
                    scratch, shape, centres + c * d + features.start, NULL, distances + c * STRIDE
                )
        for c in range(n_centres):
            row = <double*>(distances + c * STRIDE)
            for i in range(rows.size):
                if not by_distance:
                    row[i] = row[i] > 0
                if not is_first:
                    row[i] = min(row[i], nearest[rows.start + i])
                potentials[c] += weight_of(samples, rows.start + i) * row[i]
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
    cdef Py_ssize_t n_vectors = (BLOCK_FEATURES + n_trials) * STRIDE
    cdef vec* tiles = <vec*>allocate(n_vectors * LANES + n_trials * (d + 1))
    cdef double* potentials = <double*>(tiles + n_vectors)
    cdef double* known = &nearest[0]
    cdef double* candidates = potentials + n_trials
    with nogil:
        for c in range(n_trials):
            samples.read(
                span(draw(samples, known, draws[c]), 1), span(0, d), candidates + c * d, d
            )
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
