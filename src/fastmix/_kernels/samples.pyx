"""Weighted samples, standardised as they are read."""

cimport cython

from fastmix._kernels.matrix cimport span
from fastmix._kernels.simd cimport LANES, allocate, release


@cython.final
cdef class Samples:
    """The rows of (X - centre) * multiplier; without `centre`, the rows of X.

    For samples in blocks, the leader's X gives only the shape, and `elsewhere(family, parameters,
    updates, earlier)` returns the sum of `Family.contribute` over the blocks. A block sets
    `is_part`, and takes the `total_weight` of the whole.
    """

    def __cinit__(
        self, Matrix X, const double[::1] centre=None, const double[::1] multiplier=None,
        const double[::1] weights=None,
    ):
        cdef Py_ssize_t i
        self.X, self.n_samples, self.n_features = X, X.n_samples, X.n_features
        self.total_weight = X.n_samples if weights is None else 0
        if centre is not None:
            self.held_centre, self.held_multiplier = centre, multiplier
            self.centre, self.multiplier = &centre[0], &multiplier[0]
            self.scale = self.own_scale = allocate(X.n_features)
            for i in range(X.n_features):
                self.own_scale[i] = 1 / multiplier[i] if multiplier[i] != 0 else 0
        if weights is not None:
            self.held_weights, self.weights = weights, &weights[0]
            for i in range(X.n_samples):
                self.total_weight += weights[i]

    def __dealloc__(self):
        release(self.own_scale)

    cdef void read_sample(self, Py_ssize_t i, double* out) noexcept nogil:
        cdef Py_ssize_t j
        self.X.read(span(i, 1), span(0, self.n_features), out, 0)
        for j in range(0 if self.centre == NULL else self.n_features):
            out[j] = (out[j] - self.centre[j]) * self.multiplier[j]

    cdef void read_block(self, Span samples, Span features, Shape shape, vec* out) noexcept nogil:
        """A row for each feature, filled out with copies of the first sample."""
        cdef Py_ssize_t i, j, v
        cdef double centre, multiplier
        cdef vec* row
        self.X.read_transposed(samples, features, <double*>out, shape.stride * LANES)
        for j in range(features.size):
            row = out + j * shape.stride
            for i in range(samples.size, shape.n_vectors * LANES):
                (<double*>row)[i] = (<double*>row)[0]
            if self.centre != NULL:
                centre = self.centre[features.start + j]
                multiplier = self.multiplier[features.start + j]
                for v in range(shape.n_vectors):
                    row[v] = (row[v] - centre) * multiplier

    cdef void read_weights(self, Span samples, Shape shape, vec* out) noexcept nogil:
        """One row, filled out with zeros."""
        cdef Py_ssize_t i
        for i in range(samples.size):
            (<double*>out)[i] = 1 if self.weights == NULL else self.weights[samples.start + i]
        for i in range(samples.size, shape.n_vectors * LANES):
            (<double*>out)[i] = 0
