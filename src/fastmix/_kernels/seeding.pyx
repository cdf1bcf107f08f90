"""The distances that greedy k-means++ (Arthur and Vassilvitskii 2007) draws its centres by."""

cimport cython
from libc.string cimport memcpy, memset

import numpy as np

from fastmix._kernels.blocks cimport STRIP_SAMPLES, Shape, scaled_distances
from fastmix._kernels.family cimport WORTH_THE_GIL
from fastmix._kernels.feature_tiles cimport (
    TILE_FEATURES, WIDE, Reader, Tile, add_distances, buffer_size, read_tile,
)
from fastmix._kernels.matrix cimport Span, piece, span
from fastmix._kernels.samples cimport Samples
from fastmix._kernels.simd cimport LANES, allocate, ceil_div, dot, release, round_up, vec

cdef enum:
    MOST_CANDIDATES = 48  # 2 + the log of any number of centres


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
    """Squared distances of up to BLOCK rows, with a row of STRIDE for each centre."""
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
        add_distances(tile, centres + band.start, n_centres, d, distances, STRIDE)


cdef Py_ssize_t scratch_size(Samples samples, Py_ssize_t n_centres) noexcept nogil:
    """For `measure`: the distances, and then its buffer."""
    cdef Py_ssize_t d = samples.n_features
    return n_centres * STRIDE + (d * STRIDE if d < WIDE else buffer_size(samples))


@cython.final
cdef class Nearest:
    """Each sample's squared distance from the nearest centre so far, and 1 before the first.

    by_distance : if False, it only marks the samples that differ from every centre
    The potential is the weighted sum of these.
    """

    cdef Samples samples
    cdef bint by_distance, has_centre
    cdef double* nearest
    cdef double potential

    def __cinit__(self, Samples samples, bint by_distance):
        self.samples, self.by_distance = samples, by_distance
        self.nearest, self.potential = allocate(samples.n_samples), samples.total_weight
        cdef Py_ssize_t i
        for i in range(samples.n_samples):
            self.nearest[i] = 1

    def __dealloc__(self):
        release(self.nearest)

    cdef int sweep(
        self, const double* centres, Py_ssize_t n_centres, bint adds, double* potentials
    ) except -1:
        """The potential with each centre: on its own, or if `adds`, with those before it."""
        cdef double* distances = allocate(scratch_size(self.samples, n_centres))
        if self.is_brief(n_centres):
            self.add_up(centres, n_centres, adds, potentials, distances)
        else:
            with nogil:
                self.add_up(centres, n_centres, adds, potentials, distances)
        self.has_centre |= adds
        release(distances)
        return 0

    cdef bint is_brief(self, Py_ssize_t n_centres) noexcept:
        return self.samples.n_samples * (self.samples.n_features + 8.0) * n_centres < WORTH_THE_GIL

    cdef void add_up(
        self, const double* centres, Py_ssize_t n_centres, bint adds, double* potentials,
        double* distances,
    ) noexcept nogil:
        cdef Py_ssize_t block, c, i
        cdef double* row
        cdef double* nearest
        cdef double weights[BLOCK]
        cdef Span rows
        memset(potentials, 0, n_centres * sizeof(double))
        for block in range(ceil_div(self.samples.n_samples, BLOCK)):
            rows = piece(span(0, self.samples.n_samples), block, BLOCK)
            nearest = self.nearest + rows.start
            for i in range(rows.size):
                weights[i] = weight_of(self.samples, rows.start + i)
            measure(
                self.samples, rows, centres, n_centres, distances, distances + n_centres * STRIDE
            )
            for c in range(n_centres):
                row = distances + c * STRIDE
                for i in range(0 if self.by_distance else rows.size):
                    row[i] = row[i] > 0
                for i in range(rows.size if self.has_centre or (adds and c) else 0):
                    row[i] = min(row[i], nearest[i])
                potentials[c] += dot(row, weights, rows.size)
                for i in range(rows.size if adds else 0):
                    nearest[i] = row[i]

    def draw(self, const double[::1] targets):
        """The samples at which the running potential passes each target."""
        drawn = np.empty((targets.shape[0], self.samples.n_features))
        cdef double[:, ::1] rows = drawn
        cdef Py_ssize_t c
        for c in range(targets.shape[0]):
            self.samples.read_sample(draw(self.samples, self.nearest, targets[c]), &rows[c, 0])
        return drawn

    def potentials(self, const double[:, ::1] centres, bint adds=False):
        """The potential if each centre were added. With `adds`, they all are."""
        result = np.empty(centres.shape[0])
        cdef double[::1] view = result
        if centres.shape[0]:
            self.sweep(&centres[0, 0], centres.shape[0], adds, &view[0])
        return result

    def add_best(self, const double[:, ::1] shares, Py_ssize_t k, double[:, ::1] centres):
        """Draw a candidate at each share in row k, and make the best of them centre k.

        Returns the potential that it leaves. The first centre has a single candidate.
        """
        cdef Py_ssize_t best = 0, size = shares.shape[1] if k else 1, d = centres.shape[1], c
        cdef double potentials[MOST_CANDIDATES]
        cdef double* candidates = allocate(size * d)
        try:
            for c in range(size):
                self.samples.read_sample(
                    draw(self.samples, self.nearest, shares[k, c] * self.potential),
                    candidates + c * d,
                )
            if size > 1:
                self.sweep(candidates, size, False, potentials)
            for c in range(1, size):
                best = c if potentials[c] < potentials[best] else best
            memcpy(&centres[k, 0], candidates + best * d, d * sizeof(double))
        finally:
            release(candidates)
        self.sweep(&centres[k, 0], 1, True, &self.potential)
        return self.potential
