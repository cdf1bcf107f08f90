"""Mixtures of common factor analyzers (Baek, McLachlan and Flack 2010).

x = A u + noise, and the components differ only in the mean xi and covariance Omega of u. To the
passes over the features this is a single analyzer. Each step works in the basis where
A' D^-1 A = I. There the projection w is N(xi, Omega + I) and, with T = (Omega + I)^-1, u given w
has mean w - T (w - xi) and covariance I - T.

The head of the parameter vector is weights (g), 1 / df (g), xi (g, q) and Omega (g, q, q).
"""

cimport cython
from libc.math cimport M_PI, copysign, fabs, hypot, log
from libc.string cimport memset

from fastmix._kernels.blocks cimport (
    STRIP_SAMPLES, Shape, add_products, centre_and_weigh, invert_root, log_product, whiten,
    with_rows,
)
from fastmix._kernels.factor cimport LOADINGS, MEANS, SCORING, WIDE_PROJECT, FactorFamily
from fastmix._kernels.family cimport is_empty
from fastmix._kernels.matrix cimport Span
from fastmix._kernels.samples cimport Samples
from fastmix._kernels.simd cimport LANES, add_scaled, allocate, dot, release, round_up, vec
from fastmix._kernels.tails cimport Tails


cdef void sandwich(
    const double* outer, const double* inner, Py_ssize_t q, double* spare, double* out
) noexcept nogil:
    """out = outer @ inner @ outer.T, for symmetric `inner`."""
    cdef Py_ssize_t a, b
    for a in range(q):
        for b in range(q):
            spare[a * q + b] = dot(outer + a * q, inner + b * q, q)
    for a in range(q):
        for b in range(q):
            out[a * q + b] = dot(spare + a * q, outer + b * q, q)


cdef inline void rotate(
    double* x, double* y, Py_ssize_t size, Py_ssize_t step, double cosine, double sine
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        x[i * step], y[i * step] = (
            cosine * x[i * step] - sine * y[i * step], sine * x[i * step] + cosine * y[i * step]
        )


cdef void raise_eigenvalues(
    double* matrix, Py_ssize_t q, double* axes, double* values
) noexcept nogil:
    """Raise those of a small symmetric matrix to at least 1, by Jacobi's rotations."""
    cdef Py_ssize_t a, b, c, _sweep
    cdef double ratio, tangent, cosine
    cdef bint rotated
    for a in range(q * q):
        axes[a] = a % (q + 1) == 0
    for _sweep in range(30):
        rotated = False
        for a in range(q):
            for b in range(a):
                ratio = matrix[a * q + b]
                if fabs(ratio) > 1e-15 * (1 + fabs(min(matrix[a * q + a], matrix[b * q + b]))):
                    ratio = (matrix[b * q + b] - matrix[a * q + a]) / (2 * ratio)
                    tangent = copysign(1, ratio) / (fabs(ratio) + hypot(ratio, 1))
                    cosine, rotated = 1 / hypot(tangent, 1), True
                    rotate(matrix + a * q, matrix + b * q, q, 1, cosine, tangent * cosine)
                    rotate(matrix + a, matrix + b, q, q, cosine, tangent * cosine)
                    rotate(axes + a * q, axes + b * q, q, 1, cosine, tangent * cosine)
                    matrix[a * q + b] = matrix[b * q + a] = 0
        if not rotated:
            break
    for a in range(q):
        values[a] = max(matrix[a * q + a], 1)
    memset(matrix, 0, q * q * sizeof(double))
    for c in range(q):
        for a in range(q):
            add_scaled(matrix + a * q, axes + c * q, values[c] * axes[c * q + a], q)


@cython.final
cdef class CommonFactorFamily(FactorFamily):
    cdef public bint refits  # maximise over xi and Omega before each EM step
    cdef double* centres  # (g, q), xi in the working basis
    cdef double* whiteners  # (g, q, q), upper triangular, with whitener whitener' = T
    cdef double* shrinkers  # (g, q, q), T
    cdef double* log_norms
    cdef double* matrices  # three of q x q, for scratch

    def __init__(
        self, Samples samples, Py_ssize_t n_components, Py_ssize_t n_factors,
        const double[:, ::1] floors, Py_ssize_t n_workers, spread, Tails tails=None,
    ):
        cdef Py_ssize_t g = n_components, q = n_factors
        self.set_up(samples, g, floors, n_workers, spread, tails)
        self.lay_out(1, q, True, g * (q + q * q), g * (q + q * q), g + 3 * q)
        self.centres = allocate(g * (q + 2 * q * q + 1) + 3 * q * q)
        self.whiteners = self.centres + g * q
        self.shrinkers = self.whiteners + g * q * q
        self.log_norms = self.shrinkers + g * q * q
        self.matrices = self.log_norms + g

    def __dealloc__(self):
        release(self.centres)

    def settings(self):
        return {"refits": self.refits}

    cdef int load(self, const double* parameters) except -1 nogil:
        cdef Py_ssize_t g = self.n_components, q = self.q, k, a
        cdef bint collapsed = self.load_features(parameters)
        cdef const double* means = parameters + 2 * g
        cdef double* basis = self.band_partials + 2  # A' D^-1 A, and then its Cholesky factor
        cdef double* covariance = self.matrices + q * q
        invert_root(basis, q, self.roots)
        for k in range(g):
            sandwich(basis, means + g * q + k * q * q, q, self.matrices, covariance)
            for a in range(q):
                self.centres[k * q + a] = dot(basis + a * q, means + k * q, q)
                covariance[a * q + a] += 1
            self.set_component(k, parameters[k], covariance)
            collapsed |= is_empty(parameters[k])
        return collapsed

    cdef void set_component(self, Py_ssize_t k, double weight, double* covariance) noexcept nogil:
        """`covariance` is that of w. Raising its eigenvalues to 1 keeps Omega a covariance."""
        cdef Py_ssize_t q = self.q, a, b
        cdef double* whitener = self.whiteners + k * q * q
        raise_eigenvalues(covariance, q, self.matrices, whitener)
        invert_root(covariance, q, whitener)
        for a in range(q):
            for b in range(q):
                self.shrinkers[(k * q + a) * q + b] = dot(whitener + a * q, whitener + b * q, q)
        self.log_norms[k] = (
            log(weight) + self.band_partials[1] / 2 + log_product(whitener, q, q + 1)
            - self.p / 2.0 * log(2 * M_PI)
        )

    cdef double* moments_of(self, Py_ssize_t k) noexcept nogil:
        """Turn a component's sums into the shift of its mean of w, followed by w's covariance."""
        cdef Py_ssize_t g = self.n_components, q = self.q, a, b
        cdef double mass = max(self.totals[1 + k], 1e-200)
        cdef double weighted_mass = max(self.totals[1 + g + k], 1e-200)
        cdef double* first = self.totals + self.extra_start + k * (q + q * q)
        cdef double* scatter = first + q
        for a in range(q):
            for b in range(a + 1):
                scatter[a * q + b] -= first[a] * first[b] / weighted_mass
                scatter[a * q + b] /= mass
                scatter[b * q + a] = scatter[a * q + b]
        for a in range(q):
            first[a] /= weighted_mass
        return first

    cdef int step(self, double* updated, double* log_likelihood) except -1 nogil:
        cdef Py_ssize_t g = self.n_components, q = self.q, k, a, b
        cdef double* second = self.matrices + 2 * q * q
        cdef double* moments
        self.begin(self.weights, updated != NULL)
        self.updated = updated
        self.cycle = SCORING if updated == NULL else MEANS if self.refits else LOADINGS
        if updated != NULL:  # the one analyzer's mean stays at zero
            memset(updated + self.head, 0, self.row_size * sizeof(double))
        self.expect(WIDE_PROJECT)
        log_likelihood[0] = self.totals[0]
        if updated == NULL:
            return 0
        if self.cycle == MEANS:
            # Omega is often singular at the maximum, which EM alone nears very slowly. So first
            # maximise over xi and Omega outright, and take a fresh E-step.
            for k in range(g):
                moments = self.moments_of(k)
                add_scaled(self.centres + k * q, moments, 1, q)
                self.set_component(k, self.totals[1 + k] / self.samples.total_weight, moments + q)
            self.cycle = LOADINGS
            self.expect(WIDE_PROJECT)
        memset(second, 0, q * q * sizeof(double))
        for k in range(g):
            self.update_component(k, second)
        if self.tails is not None:
            self.tails.update(self.totals + 1, updated + g)
        for a in range(q):
            for b in range(q):
                second[a * q + b] /= self.samples.total_weight
        invert_root(second, q, self.solvers)
        self.totals[1] = self.samples.total_weight
        self.finish_loadings()
        return 0

    cdef void update_component(self, Py_ssize_t k, double* second) noexcept nogil:
        """New weight, xi and Omega. Adds the component's sum of E[u u'] to `second`."""
        cdef Py_ssize_t g = self.n_components, q = self.q, a, b
        cdef double mass = self.totals[1 + k], weighted_mass = self.totals[1 + g + k]
        cdef double* shift = self.moments_of(k)
        cdef double* gain = self.matrices + q * q  # I - T
        cdef double* mean = self.updated + 2 * g + k * q
        cdef double* covariance = self.updated + g * (2 + q) + k * q * q
        self.updated[k] = mass / self.samples.total_weight
        for a in range(q):
            for b in range(q):
                gain[a * q + b] = (a == b) - self.shrinkers[(k * q + a) * q + b]
            mean[a] = self.centres[k * q + a] + dot(gain + a * q, shift, q)
        sandwich(gain, shift + q, q, self.matrices, covariance)
        add_scaled(covariance, gain, 1, q * q)
        add_scaled(second, covariance, mass, q * q)
        for a in range(q):
            add_scaled(second + a * q, mean, weighted_mass * mean[a], q)

    cdef void weigh(
        self, Span rows, double* projected, double* totals, double* spare
    ) noexcept nogil:
        """The distance becomes the sum of tau u, and the projection that of tau u E[factors]."""
        cdef Py_ssize_t g = self.n_components, q = self.q, k, a, b, v
        cdef Shape shape = Shape(
            q, round_up(rows.size, STRIP_SAMPLES) // LANES, self.stride // LANES
        )
        cdef Py_ssize_t size = shape.n_vectors * LANES
        cdef vec* distances = <vec*>projected
        cdef vec* weights = <vec*>spare
        cdef vec* saved = weights + shape.stride
        cdef vec* shares = saved + 2 * g * shape.stride
        cdef vec* w = shares + g * shape.stride
        cdef vec* centred = w + q * shape.stride
        cdef vec* weighted = centred + q * shape.stride
        cdef double* first
        cdef double* row
        whiten(distances + shape.stride, shape, self.zeros, self.roots, w, weights)
        for k in range(g):
            whiten(w, shape, self.centres + k * q, self.whiteners + k * q * q, NULL, centred)
            for v in range(shape.n_vectors):
                shares[k * shape.stride + v] = centred[v] + (distances[v] - weights[v])
            self.to_log_density(k, self.log_norms[k], 1, shares, shape, rows.size, saved)
        totals[0] += self.assign(shares, with_rows(shape, g), rows, weights)
        if self.cycle == SCORING:
            return
        self.add_masses(shares, shape, saved, totals + 1)
        memset(projected, 0, size * sizeof(double))
        for k in range(g):
            add_scaled(projected, <double*>(shares + k * shape.stride), 1, size)
        for a in range(q):
            for v in range(shape.n_vectors):
                distances[(1 + a) * shape.stride + v] = w[a * shape.stride + v] * distances[v]
        for k in range(g):
            first = totals + self.extra_start + k * (q + q * q)
            centre_and_weigh(
                w, shape, self.centres + k * q, shares + k * shape.stride, centred, weighted, first
            )
            add_products(weighted, centred, shape, first + q)
            for a in range(q):
                for b in range(q):
                    row = <double*>(weighted + b * shape.stride)
                    add_scaled(
                        projected + (1 + a) * self.stride, row,
                        -self.shrinkers[(k * q + a) * q + b], size,
                    )
