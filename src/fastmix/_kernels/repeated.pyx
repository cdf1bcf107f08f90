"""Mixtures of genes with replicated measurements (Celeux, Martin and Lavergne 2005).

A sample here is one gene, summarised as its mean in each of T conditions, the count r behind each
mean, and its sum of squares within conditions. With effect variance b and error variance e, a mean
has precision p = r / (r b + e). The parameter vector is weights (g), means (g, T), b (g), e (g).
"""

cimport cython
from libc.math cimport M_PI, log, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from fastmix._kernels.blocks cimport STRIP_SAMPLES, Shape, row_total, with_rows
from fastmix._kernels.family cimport GIVEN, Family, count_tasks, is_empty, share
from fastmix._kernels.matrix cimport Span, piece, span
from fastmix._kernels.samples cimport Samples
from fastmix._kernels.simd cimport (
    LANES, allocate, ceil_div, dot, release, round_up, splat, total, vec, vlog,
)

cdef enum:
    BLOCK = 128
    STRIDE = BLOCK // LANES + 1

# Sums over genes of tau times these, for one component and condition; d is mean - its component's.
cdef enum:
    P
    P_D
    P_PER_R
    PP  # p^2, then times d and d^2
    PP_PER_R = PP + 3  # likewise
    N_SUMS = PP_PER_R + 3

cdef double LEAST_VARIANCE = 1e-20


@cython.final
cdef class RepeatedFamily(Family):
    cdef Py_ssize_t n_conditions, n_chunks, partial_size, component_size
    # Each: the log-likelihood, then for each component sum(tau), sum(tau (measurements - T)),
    # sum(tau squares within), and N_SUMS for each condition.
    cdef double* partials

    def __init__(self, Samples samples, Py_ssize_t n_components, Py_ssize_t n_workers, spread):
        self.set_up(samples, n_components, None, n_workers, spread, None)
        cdef Py_ssize_t g = n_components, T = samples.n_features // 2
        self.n_conditions, self.n_parameters = T, g * (3 + T)
        self.component_size = 3 + N_SUMS * T
        self.partial_size = round_up(1 + g * self.component_size, 8)
        self.cost = 60.0 * samples.n_samples * g * T
        self.n_chunks = count_tasks(
            self.cost, ceil_div(samples.n_samples, BLOCK), self.partial_size
        )
        self.reserve((2 * T + 3 + g) * STRIDE * LANES)
        self.partials = allocate(self.n_chunks * self.partial_size)

    def __dealloc__(self):
        release(self.partials)

    cdef inline double variance(self, Py_ssize_t k, bint of_error) noexcept nogil:
        cdef Py_ssize_t at = self.n_components * (1 + self.n_conditions + of_error) + k
        return max(self.parameters[at], LEAST_VARIANCE)

    cdef int load(self, const double* parameters) except -1 nogil:
        cdef Py_ssize_t g = self.n_components, k
        cdef const double* effects = parameters + g * (1 + self.n_conditions)
        cdef bint collapsed = False
        self.parameters = parameters
        for k in range(g):
            # No effect variance at all is a sound fit; only a negative one is not.
            collapsed |= is_empty(parameters[k]) or effects[k] < 0
            collapsed |= not effects[g + k] > LEAST_VARIANCE
        return collapsed

    cdef void run_task(self, int phase, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t g = self.n_components, T = self.n_conditions, block, k, t, v
        cdef Span chunk = share(task, self.n_chunks, self.samples.n_samples, BLOCK), rows
        cdef double* partial = self.partials + task * self.partial_size
        cdef vec* x = <vec*>scratch
        cdef vec* spare_counts = x + (2 * T + 1) * STRIDE
        cdef vec* scores = spare_counts + 2 * STRIDE
        cdef Shape shape
        memset(partial, 0, self.partial_size * sizeof(double))
        for block in range(ceil_div(chunk.size, BLOCK)):
            rows = piece(chunk, block, BLOCK)
            shape = Shape(2 * T + 1, round_up(rows.size, STRIP_SAMPLES) // LANES, STRIDE)
            self.samples.read_block(rows, span(0, shape.n_rows), shape, x)
            for v in range(shape.n_vectors):
                spare_counts[v] = splat(-T)
                for t in range(T):
                    spare_counts[v] += x[(T + t) * STRIDE + v]
            for k in range(0 if self.assignment == GIVEN else g):
                self.score_block(k, x, shape.n_vectors, scores + k * STRIDE)
            partial[0] += self.assign(scores, with_rows(shape, g), rows, spare_counts + STRIDE)
            for k in range(g if self.updates else 0):
                self.gather(
                    k, x, shape.n_vectors, scores + k * STRIDE,
                    partial + 1 + k * self.component_size,
                )

    cdef void score_block(
        self, Py_ssize_t k, const vec* x, Py_ssize_t n_vectors, vec* scores
    ) noexcept nogil:
        cdef Py_ssize_t T = self.n_conditions, t, v
        cdef const double* means = self.parameters + self.n_components + k * T
        cdef double b = self.variance(k, False), e = self.variance(k, True)
        cdef double norm = log(self.parameters[k]) - T / 2.0 * log(2 * M_PI)
        cdef double log_error = log(2 * M_PI * e)
        cdef vec deviance, count, spread, d
        for v in range(n_vectors):
            deviance = x[2 * T * STRIDE + v] * (1 / e) + x[(2 * T + 1) * STRIDE + v] * log_error
            for t in range(T):
                count, d = x[(T + t) * STRIDE + v], x[t * STRIDE + v] - means[t]
                spread = count * b + e
                deviance += vlog(spread) + count * d * d / spread
            scores[v] = norm - deviance * 0.5

    cdef void gather(
        self, Py_ssize_t k, const vec* x, Py_ssize_t n_vectors, const vec* shares, double* out
    ) noexcept nogil:
        cdef Py_ssize_t T = self.n_conditions, t, v, i
        cdef double b = self.variance(k, False), e = self.variance(k, True)
        cdef vec sums[N_SUMS]
        cdef vec count, d, per_spread, p, term, other
        out[0] += row_total(shares, n_vectors)
        for i in range(2):
            out[2 - i] += dot(
                <double*>shares, <double*>(x + (2 * T + i) * STRIDE), n_vectors * LANES
            )
        for t in range(T):
            for i in range(N_SUMS):
                sums[i] = splat(0)
            for v in range(n_vectors):
                count = x[(T + t) * STRIDE + v]
                d = x[t * STRIDE + v] - self.parameters[self.n_components + k * T + t]
                per_spread = splat(1) / (count * b + e)
                p = count * per_spread
                sums[<int>P] += shares[v] * p
                sums[<int>P_D] += shares[v] * p * d
                sums[<int>P_PER_R] += shares[v] * per_spread
                term, other = shares[v] * p * p, shares[v] * p * per_spread
                for i in range(3):
                    sums[PP + i] += term
                    sums[PP_PER_R + i] += other
                    term, other = term * d, other * d
            for i in range(N_SUMS):
                out[3 + t * N_SUMS + i] += total(sums[i])

    cdef int step(self, double* updated, double* log_likelihood) except -1 nogil:
        cdef Py_ssize_t k
        self.begin(self.parameters, updated != NULL)
        self.sweep(0, self.n_chunks, self.partials, self.partial_size, self.partial_size)
        log_likelihood[0] = self.partials[0]
        for k in range(self.n_components if self.updates else 0):
            self.maximise(k, self.partials + 1 + k * self.component_size, updated)
        return 0

    cdef void maximise(self, Py_ssize_t k, const double* totals, double* updated) noexcept nogil:
        """Weighted means, then a minorise-maximise step for each variance (Zhou et al. 2019).

        Unlike EM's, that step does not stall as a variance nears zero.
        """
        cdef Py_ssize_t g = self.n_components, T = self.n_conditions, t
        cdef double b = self.variance(k, False), e = self.variance(k, True), shift
        cdef double b_seen = 0, b_expected = 1e-300
        cdef double e_seen = totals[2] / (e * e), e_expected = totals[1] / e + 1e-300
        cdef const double* sums
        updated[k] = totals[0] / self.samples.total_weight
        for t in range(T):
            sums = totals + 3 + t * N_SUMS
            shift = sums[<int>P_D] / sums[<int>P] if sums[<int>P] > 1e-200 else 0
            updated[g + k * T + t] = self.parameters[g + k * T + t] + shift
            b_seen += sums[PP + 2] - shift * (2 * sums[PP + 1] - shift * sums[<int>PP])
            e_seen += sums[PP_PER_R + 2] - shift * (
                2 * sums[PP_PER_R + 1] - shift * sums[<int>PP_PER_R]
            )
            b_expected += sums[<int>P]
            e_expected += sums[<int>P_PER_R]
        updated[g * (1 + T) + k] = b * sqrt(max(b_seen, 0) / b_expected)
        updated[g * (2 + T) + k] = e * sqrt(max(e_seen, 0) / max(e_expected, 1e-300))

    def score(
        self, const double[::1] parameters, double[::1] log_density, double[:, ::1] posterior,
        int32_t[::1] labels,
    ):
        """The log-likelihood; fills the outputs that are not None."""
        self.load(&parameters[0])
        return self.evaluate(log_density, posterior, labels)
