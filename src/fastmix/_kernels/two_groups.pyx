"""Null and non-null components for one score per gene: normals on z, or betas on p.

Both have log density c + s u + t v, with (u, v) = (z, z^2) or (log p, log(1 - p)). A sample is
(u, v, the log density of a fixed last component). The parameter vector is the weights (g),
then a row of two for each other component: its mean and variance, or its two shapes.
"""

cimport cython
from libc.math cimport M_PI, fabs, lgamma, log
from libc.string cimport memset

from fastmix._kernels.blocks cimport STRIP_SAMPLES, Shape, row_total, with_rows
from fastmix._kernels.family cimport Family, count_tasks, share
from fastmix._kernels.matrix cimport Span, piece, span
from fastmix._kernels.samples cimport Samples
from fastmix._kernels.simd cimport (
    LANES, add_scaled, allocate, ceil_div, dot, lane, release, round_up, splat, vec,
)
from fastmix._kernels.special cimport digamma

cdef enum:
    BLOCK = 256
    STRIDE = BLOCK // LANES + 1


cdef inline double clip(double x, const double* bounds) noexcept nogil:
    return min(max(x, bounds[0]), bounds[1])


cdef inline double beta_fit(double a, double b, double mean_u, double mean_v) noexcept nogil:
    return lgamma(a + b) - lgamma(a) - lgamma(b) + (a - 1) * mean_u + (b - 1) * mean_v


cdef void improve_beta(
    double* shapes, const double* bounds, double mean_u, double mean_v
) noexcept nogil:
    """Projected Newton steps on a concave fit, halved until they gain."""
    cdef double a, b, slope_a, slope_b, shared, both, curve_a, curve_b, step_a, step_b, before
    cdef vec curve
    cdef bint held_a, held_b
    cdef int _round, _halving
    for _round in range(3):
        a, b = shapes[0], shapes[1]
        shared = lane(digamma(splat(a + b), &curve), 0)
        both = lane(curve, 0)
        slope_a = shared - lane(digamma(splat(a), &curve), 0) + mean_u
        curve_a = lane(curve, 0) - both
        slope_b = shared - lane(digamma(splat(b), &curve), 0) + mean_v
        curve_b = lane(curve, 0) - both
        held_a = a == bounds[1 if slope_a > 0 else 0]
        held_b = b == bounds[3 if slope_b > 0 else 2]
        if held_a or held_b:
            both = 0
        step_a = (curve_b * slope_a + both * slope_b) / (curve_a * curve_b - both * both)
        step_b = (curve_a * slope_b + both * slope_a) / (curve_a * curve_b - both * both)
        before = beta_fit(a, b, mean_u, mean_v)
        for _halving in range(20):
            a, b = clip(shapes[0] + step_a, bounds), clip(shapes[1] + step_b, bounds + 2)
            if fabs(a - shapes[0]) <= 1e-9 * a and fabs(b - shapes[1]) <= 1e-9 * b:
                return
            if beta_fit(a, b, mean_u, mean_v) >= before:
                shapes[0], shapes[1] = a, b
                break
            step_a, step_b = step_a / 2, step_b / 2


@cython.final
cdef class TwoGroupsFamily(Family):
    """bounds : (g - 1, 4), the least and greatest value of each of a component's parameters"""
    cdef const double[:, ::1] bounds
    cdef bint is_beta, shares_variance
    cdef Py_ssize_t n_chunks, partial_size
    cdef double* partials  # each: log-likelihood, then sum(tau), sum(tau u), sum(tau v) for each
    cdef double* current  # the parameters, within their bounds
    cdef double* terms  # log(weight) + c, s, t for each

    def __init__(
        self, Samples samples, const double[:, ::1] bounds, bint is_beta, bint shares_variance,
        Py_ssize_t n_workers, spread,
    ):
        cdef Py_ssize_t g = bounds.shape[0] + 1
        self.set_up(samples, g, None, n_workers, spread, None)
        self.bounds, self.is_beta, self.shares_variance = bounds, is_beta, shares_variance
        self.n_parameters, self.partial_size = 3 * g - 2, round_up(1 + 3 * g, 8)
        self.cost = samples.n_samples * (35.0 * g + 40)
        self.n_chunks = count_tasks(self.cost, ceil_div(samples.n_samples, BLOCK), 1)
        self.reserve((4 + g) * STRIDE * LANES)
        self.partials = allocate((self.n_chunks + 2) * self.partial_size)
        self.current = self.partials + self.n_chunks * self.partial_size
        self.terms = self.current + self.partial_size

    def __dealloc__(self):
        release(self.partials)

    cdef int load(self, const double* parameters) except -1 nogil:
        cdef Py_ssize_t g = self.n_components, k
        cdef bint outside = False
        cdef double a, b
        cdef double* terms
        for k in range(g):
            outside |= parameters[k] < 0
            terms = self.terms + 3 * k
            terms[0] = log(parameters[k])
            if k == g - 1:
                break
            a = self.current[2 * k] = clip(parameters[g + 2 * k], &self.bounds[k, 0])
            b = self.current[2 * k + 1] = clip(parameters[g + 2 * k + 1], &self.bounds[k, 2])
            if self.is_beta:
                terms[0] += beta_fit(a, b, 0, 0)
                terms[1], terms[2] = a - 1, b - 1
            else:
                terms[0] -= (log(2 * M_PI * b) + a * a / b) / 2
                terms[1], terms[2] = a / b, -0.5 / b
        return outside

    cdef void run_task(self, int phase, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t g = self.n_components, block, k, v
        cdef Span chunk = share(task, self.n_chunks, self.samples.n_samples, BLOCK), rows
        cdef double* partial = self.partials + task * self.partial_size
        cdef vec* x = <vec*>scratch
        cdef vec* scores = x + 4 * STRIDE
        cdef vec* row
        cdef double c, s, t
        cdef Shape shape
        memset(partial, 0, self.partial_size * sizeof(double))
        for block in range(ceil_div(chunk.size, BLOCK)):
            rows = piece(chunk, block, BLOCK)
            shape = Shape(3, round_up(rows.size, STRIP_SAMPLES) // LANES, STRIDE)
            self.samples.read_block(rows, span(0, 3), shape, x)
            for k in range(g):
                c, s, t = self.terms[3 * k], self.terms[3 * k + 1], self.terms[3 * k + 2]
                row = scores + k * STRIDE
                for v in range(shape.n_vectors):
                    row[v] = c + (x[v] * s + x[STRIDE + v] * t if k < g - 1 else x[2 * STRIDE + v])
            partial[0] += self.assign(scores, with_rows(shape, g), rows, x + 3 * STRIDE)
            for k in range(g):
                row = scores + k * STRIDE
                partial[1 + 3 * k] += row_total(row, shape.n_vectors)
                for v in range(2 if k < g - 1 else 0):
                    partial[2 + 3 * k + v] += dot(
                        <double*>row, <double*>(x + v * STRIDE), shape.n_vectors * LANES
                    )

    cdef int step(self, double* updated, double* log_likelihood) except -1 nogil:
        cdef Py_ssize_t g = self.n_components, k
        cdef const double* sums
        cdef double* out
        cdef double mean_u, mean_v, squares, pooled_squares = 0, pooled_mass = 0
        self.run(0, self.n_chunks)
        for k in range(1, self.n_chunks):
            add_scaled(self.partials, self.partials + k * self.partial_size, 1, self.partial_size)
        log_likelihood[0] = self.partials[0]
        for k in range(0 if updated == NULL else g):
            sums, out = self.partials + 1 + 3 * k, updated + g + 2 * k
            updated[k] = sums[0] / self.samples.total_weight
            if k == g - 1:
                break
            out[0], out[1] = self.current[2 * k], self.current[2 * k + 1]
            if not sums[0] > 1e-100:
                continue
            mean_u, mean_v = sums[1] / sums[0], sums[2] / sums[0]
            if self.is_beta:
                improve_beta(out, &self.bounds[k, 0], mean_u, mean_v)
                continue
            out[0] = clip(mean_u, &self.bounds[k, 0])
            squares = mean_v - 2 * out[0] * mean_u + out[0] * out[0]
            out[1] = clip(squares, &self.bounds[k, 2])
            if k > 0:
                pooled_squares += sums[0] * squares
                pooled_mass += sums[0]
        for k in range(1, g - 1 if self.shares_variance and pooled_mass > 0 else 1):
            updated[g + 2 * k + 1] = clip(pooled_squares / pooled_mass, &self.bounds[k, 2])
        return 0

    def posterior_of(self, const double[::1] parameters, double[:, ::1] posterior):
        """Fill the (n_samples, g) posterior probabilities."""
        self.load(&parameters[0])
        self.evaluate(None, posterior, None)
