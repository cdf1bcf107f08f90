"""Normal and t mixtures: the E-step and M-step fused over blocks of samples.

Moments are taken about the current means, so no variance is a difference of large numbers.
The parameter vector is weights (g), means (g, d), covariances shaped as in scikit-learn and,
for t components, 1 / df (g).
"""

cimport cython
from libc.math cimport M_PI, log, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from fastmix._kernels.blocks cimport (
    STRIP_SAMPLES, Shape, add_moments, add_products, centre_and_weigh, eliminate, invert_upper,
    log_product, scaled_distances, whiten, with_rows,
)
from fastmix._kernels.family cimport GIVEN, NEAREST, Family, count_tasks, is_empty, share
from fastmix._kernels.feature_tiles cimport (
    TILE_FEATURES, WIDE, Analyzer, Reader, Tile, buffer_size, gather, project, read_tile,
)
from fastmix._kernels.matrix cimport Span, piece, span
from fastmix._kernels.samples cimport Samples
from fastmix._kernels.simd cimport (
    LANES, STRIP, add_scaled, allocate, ceil_div, release, round_up, splat, vec, vmax,
)
from fastmix._kernels.tails cimport Tails


cdef enum:
    FACTORISE
    SWEEP

cdef double SINGULAR = 1e14  # the trace of an inverse correlation matrix


@cython.final
cdef class GaussianFamily(Family):
    def __init__(
        self, Samples samples, Py_ssize_t n_components, int structure, bint tied,
        const double[:, ::1] floors, Py_ssize_t n_workers, spread, Tails tails=None,
    ):
        self.set_up(samples, n_components, floors, n_workers, spread, tails)
        self.lay_out(structure, tied)

    cdef int lay_out(self, int structure, bint tied) except -1:
        cdef Samples samples = self.samples
        cdef Py_ssize_t n = samples.n_samples, d = samples.n_features, g = self.n_components
        cdef bint full = structure == FULL, fits = self.floors.absolute != NULL
        self.structure, self.tied, self.d = <Structure>structure, tied, d
        # A tied covariance can be applied, and gathered, once for all components.
        self.pools = full and tied and d * d > 2 * g + 6 * d
        self.wide = not full and d >= WIDE
        self.n_covariances = 1 if tied else g
        self.covariance_size = d * d if full else d if structure == DIAGONAL else 1
        cdef Py_ssize_t size = self.n_covariances * self.covariance_size
        self.n_parameters = g * (1 + d) + size + g * (self.tails is not None)
        self.second_size = d * d + g * g if self.pools else g * d * (d if full else 1)
        self.partial_size = round_up(1 + fits * (g * (3 + d) + self.second_size), 8)
        self.cost = <double>n * (self.second_size + g * (3 * d + 30) + 10 * d)

        self.block = min(256, max(128 if full else 64, 2048 // d))
        self.block = round_up(min(self.block, n), STRIP_SAMPLES)
        self.stride = self.block // LANES + 1  # odd, so that rows do not share cache sets
        self.n_chunks = count_tasks(self.cost, ceil_div(n, self.block // 2), self.partial_size)
        self.reserve(
            self.stride * LANES * (4 * g + 2)
            + (buffer_size(samples) + d if self.wide else self.stride * LANES * d * (1 + 2 * full))
        )
        self.partials = allocate(
            self.n_chunks * self.partial_size + 2 * g + self.pools * g * d
            + (self.wide + 2 * fits) * size
        )
        self.log_norms = self.partials + self.n_chunks * self.partial_size
        self.collapsed, self.whitened_means = self.log_norms + g, self.log_norms + 2 * g
        self.precisions = self.whitened_means + self.pools * g * d
        self.own_factors = self.precisions + self.wide * size
        self.roots = self.own_factors + size
        return 0

    def __dealloc__(self):
        release(self.partials)

    cdef int load(self, const double* parameters) except -1 nogil:
        cdef Py_ssize_t g = self.n_components, k
        cdef bint collapsed = False
        self.weights, self.means = parameters, parameters + g
        self.covariances, self.factors = parameters + g * (1 + self.d), self.own_factors
        if self.tails is not None:
            self.tails.load(parameters + self.n_parameters - g)
        if self.structure == FULL and self.d > 64:
            self.run(FACTORISE, self.n_covariances)
        else:
            for k in range(self.n_covariances):
                self.factorise(k)
        for k in range(g):
            collapsed |= self.collapsed[k] != 0 or is_empty(self.weights[k])
        self.prepare()
        return collapsed

    cdef void factorise(self, Py_ssize_t k) noexcept nogil:
        """Factor one covariance, raising each (conditional) variance to its floor."""
        cdef Py_ssize_t size = self.covariance_size, d = self.d, i, j
        cdef const double* covariance = self.covariances + k * size
        cdef double* root = self.roots + k * size
        cdef double* factor = self.own_factors + k * size
        cdef double floor, hits = 0, inflation = 0
        if self.structure != FULL:
            for j in range(size):
                root[j] = sqrt(max(covariance[j], self.floors.absolute[j]))
                factor[j] = 1 / root[j]
            for j in range(size):
                if not covariance[j] > self.floors.absolute[j] and not self.floors.exempt[j]:
                    hits = 1
        else:
            memcpy(root, covariance, size * sizeof(double))
            for j in range(d):
                floor = max(
                    self.floors.absolute[j], self.floors.relative[j] * covariance[j * d + j]
                )
                if not root[j * d + j] > floor:
                    # What is left of this feature is rounding, so no other is regressed on it.
                    memset(root + j * d, 0, d * sizeof(double))
                    root[j * d + j] = floor
                    hits += 1 - self.floors.exempt[j]
                eliminate(root, d, j)
            invert_upper(root, d, factor)
            # Large regression coefficients can leave rounding above the floor, but not above this.
            for i in range(d):
                for j in range(i, d):
                    if not self.floors.exempt[j]:
                        inflation += factor[i * d + j] * factor[i * d + j] * covariance[i * d + i]
            hits += inflation > SINGULAR
        self.collapsed[k] = hits

    cdef void prepare(self) noexcept nogil:
        """The terms of each log(weight * density) that do not depend on the sample."""
        cdef Py_ssize_t d = self.d, k, j
        cdef const double* factor
        cdef double half_log_det = 0
        for j in range(self.n_covariances * self.covariance_size if self.wide else 0):
            self.precisions[j] = self.factors[j] * self.factors[j]
        for k in range(self.n_components):
            if k < self.n_covariances:
                factor = self.factors + k * self.covariance_size
                if self.structure == SPHERICAL:
                    half_log_det = d * log(factor[0])
                else:
                    half_log_det = log_product(factor, d, d + 1 if self.structure == FULL else 1)
            self.log_norms[k] = log(self.weights[k]) + half_log_det - d / 2.0 * log(2 * M_PI)
            if self.pools:
                memset(self.whitened_means + k * d, 0, d * sizeof(double))
                for j in range(d):
                    add_scaled(
                        self.whitened_means + k * d + j, self.factors + j * d + j,
                        self.means[k * d + j] - self.means[j], d - j,
                    )

    cdef int step(self, double* updated, double* log_likelihood) except -1 nogil:
        self.begin(self.weights, updated != NULL)
        self.sweep(
            SWEEP, self.n_chunks, self.partials, self.partial_size,
            self.partial_size if self.updates else 1,
        )
        log_likelihood[0] = self.partials[0]
        if self.updates:
            self.maximise(updated)
        return 0

    cdef void run_task(self, int phase, Py_ssize_t task, double* scratch) noexcept nogil:
        if phase == FACTORISE:
            self.factorise(task)
            return
        cdef Py_ssize_t g = self.n_components, block
        cdef Span chunk = share(
            task, self.n_chunks, self.samples.n_samples, 4 if self.wide else STRIP_SAMPLES
        )
        cdef double* partial = self.partials + task * self.partial_size
        cdef vec* weights = <vec*>scratch
        cdef vec* scores = weights + self.stride
        cdef vec* saved = scores + (2 * g + 1) * self.stride
        cdef vec* x = saved + 2 * g * self.stride
        cdef Reader reader = Reader(<double*>x, -1, -1)
        cdef Span rows
        cdef Shape shape
        memset(partial, 0, (self.partial_size if self.updates else 1) * sizeof(double))
        for block in range(ceil_div(chunk.size, self.block)):
            rows = piece(chunk, block, self.block)
            shape = Shape(self.d, round_up(rows.size, STRIP_SAMPLES) // LANES, self.stride)
            if not self.wide:
                self.samples.read_block(rows, span(0, self.d), shape, x)
            if self.assignment < GIVEN or self.tails is not None:
                if self.wide:
                    self.measure_wide(rows, &reader, scores)
                else:
                    self.measure(x, shape, scores)
                self.to_log_densities(scores, shape, rows.size, saved)
            partial[0] += self.assign(scores, with_rows(shape, g), rows, weights)
            if not self.updates:
                continue
            self.add_masses(scores, shape, saved, partial + 1)
            if self.wide:
                self.gather_wide(rows, &reader, scores, partial + 1 + 3 * g)
            else:
                self.gather_block(x, shape, scores, weights, partial + 1 + 3 * g)

    cdef bint is_scaled(self) noexcept nogil:
        """Whether distances need more than one factor for a whole component."""
        return self.structure != SPHERICAL and self.assignment != NEAREST

    cdef void measure(self, vec* x, Shape shape, vec* distances) noexcept nogil:
        """The squared distance of each sample in a block from each mean."""
        cdef Py_ssize_t g = self.n_components, d = self.d, k
        cdef Py_ssize_t apart = 0 if self.tied else self.covariance_size
        cdef const double* means = self.means
        cdef bint scaled = self.is_scaled()
        if scaled and self.pools:
            whiten(x, shape, means, self.factors, x + d * shape.stride, distances)
            x, means, scaled = x + d * shape.stride, self.whitened_means, False
        for k in range(g):
            if scaled and self.structure == FULL:
                whiten(
                    x, shape, means + k * d, self.factors + k * apart, NULL,
                    distances + k * shape.stride,
                )
            else:
                scaled_distances(
                    x, shape, means + k * d, self.factors + k * apart if scaled else NULL,
                    distances + k * shape.stride,
                )

    cdef void measure_wide(self, Span rows, Reader* reader, vec* distances) noexcept nogil:
        cdef Py_ssize_t g = self.n_components, d = self.d, i, k
        cdef Span band
        cdef Tile tile
        cdef Analyzer component = Analyzer(NULL, NULL, NULL, 0, 0)
        memset(distances, 0, g * self.stride * sizeof(vec))
        for i in range(ceil_div(d, TILE_FEATURES)):
            band = piece(span(0, d), i, TILE_FEATURES)
            tile = read_tile(self.samples, rows, band, reader)
            for k in range(g):
                component.mean = self.means + k * d + band.start
                if self.is_scaled():
                    component.precision = self.precisions + (0 if self.tied else k * d) + band.start
                project(tile, component, k, g, <double*>(distances + k * self.stride), NULL, 0)

    cdef void to_log_densities(
        self, vec* scores, Shape shape, Py_ssize_t size, vec* saved
    ) noexcept nogil:
        """For NEAREST, distances are only halved and negated."""
        cdef Py_ssize_t k
        cdef double norm = 0, factor = 1
        for k in range(self.n_components):
            if self.assignment != NEAREST:
                norm = self.log_norms[k]
                factor = self.factors[0 if self.tied else k] if self.structure == SPHERICAL else 1
            self.to_log_density(k, norm, factor * factor, scores, shape, size, saved)

    cdef void gather_wide(
        self, Span rows, Reader* reader, const vec* shares, double* first
    ) noexcept nogil:
        cdef Py_ssize_t g = self.n_components, d = self.d, i, k, at
        cdef const double* row
        cdef Span band
        cdef Tile tile
        for i in range(ceil_div(d, TILE_FEATURES)):
            band = piece(span(0, d), i, TILE_FEATURES)
            tile = read_tile(self.samples, rows, band, reader)
            for k in range(g):
                row, at = <const double*>(shares + k * self.stride), k * d + band.start
                gather(tile, self.means + at, row, row, 1, 0, first + at, first + g * d + at, 0)

    cdef void gather_block(
        self, vec* x, Shape shape, vec* shares, vec* weights, double* first
    ) noexcept nogil:
        """Add a block's weighted moments about the current means to a partial result."""
        cdef Py_ssize_t g = self.n_components, d = self.d, k
        cdef double* second = first + g * d
        cdef vec* centred = x + d * shape.stride
        cdef vec* weighted = centred + d * shape.stride
        cdef vec* row
        for k in range(g):
            row = shares + k * shape.stride
            if self.structure == FULL and not self.pools:
                centre_and_weigh(
                    x, shape, self.means + k * d, row, centred, weighted, first + k * d
                )
                add_products(weighted, centred, shape, second + k * d * d)
            else:
                add_moments(
                    x, shape, self.means + k * d, row, first + k * d,
                    NULL if self.pools else second + k * d,
                )
        if self.pools:
            self.gather_pooled(x, shape, shares, weights, second)

    cdef void gather_pooled(
        self, vec* x, Shape shape, vec* shares, vec* weights, double* second
    ) noexcept nogil:
        """With m = sum(tau_k mu_k) and e = x - m, the scatter of one sample about all means is

        e e' + the sum over pairs of tau_k tau_l (mu_k - mu_l) (mu_k - mu_l)'.
        """
        cdef Py_ssize_t g = self.n_components, d = self.d, j, k, v, strip, at
        cdef vec* centred = x + d * shape.stride
        cdef vec* weighted = centred + d * shape.stride
        cdef vec* tau = shares + g * shape.stride
        cdef vec residual[STRIP]
        cdef vec per_weight
        for v in range(shape.n_vectors):
            weights[v] = shares[v]
            for k in range(1, g):
                weights[v] += shares[k * shape.stride + v]
            per_weight = splat(1) / vmax(weights[v], splat(1e-300))
            for k in range(g):
                tau[k * shape.stride + v] = shares[k * shape.stride + v] * per_weight
        for j in range(d):
            for strip in range(shape.n_vectors // STRIP):
                at = strip * STRIP
                for v in range(STRIP):
                    residual[v] = x[j * shape.stride + at + v]
                for k in range(g):
                    for v in range(STRIP):
                        residual[v] -= tau[k * shape.stride + at + v] * self.means[k * d + j]
                for v in range(STRIP):
                    centred[j * shape.stride + at + v] = residual[v]
                    weighted[j * shape.stride + at + v] = residual[v] * weights[at + v]
        add_products(weighted, centred, shape, second)
        add_products(shares, tau, with_rows(shape, g), second + d * d)

    cdef void maximise(self, double* updated) noexcept nogil:
        cdef Py_ssize_t g = self.n_components, d = self.d, size = self.covariance_size, k, i, j
        cdef const double* masses = self.partials + 1
        cdef const double* first = masses + 3 * g
        cdef const double* second = first + g * d
        cdef double* shift = self.scratch
        cdef double* covariances = updated + g * (1 + d)
        cdef double* out
        cdef double per_mass, per_weighted_mass, weight
        cdef double per_total = 1 / self.samples.total_weight
        memset(covariances, 0, self.n_covariances * size * sizeof(double))
        if self.tails is not None:
            self.tails.update(masses, covariances + self.n_covariances * size)
        if self.pools:
            self.add_pooled_scatter(second, per_total, covariances)
        for k in range(g):
            updated[k] = masses[k] * per_total
            per_mass = 1 / masses[k] if updated[k] > 1e-200 else 0
            per_weighted_mass = 1 / masses[g + k] if masses[g + k] * per_total > 1e-200 else 0
            for j in range(d):
                shift[j] = first[k * d + j] * per_weighted_mass
                updated[g + k * d + j] = self.means[k * d + j] + shift[j]
            # The scatter about the new mean is that about the old one, less mass * shift shift'.
            out = covariances if self.tied else covariances + k * size
            weight = per_total if self.tied else per_mass
            if self.structure == FULL:
                for i in range(d):
                    if not self.pools:
                        add_scaled(out + i * d, second + (k * d + i) * d, weight, i + 1)
                    add_scaled(out + i * d, shift, -weight * first[k * d + i], i + 1)
            elif self.structure == DIAGONAL:
                for j in range(d):
                    out[j] += weight * (second[k * d + j] - shift[j] * first[k * d + j])
            else:
                for j in range(d):
                    out[0] += weight / d * (second[k * d + j] - shift[j] * first[k * d + j])
        for k in range(self.n_covariances):
            out = covariances + k * size
            if self.structure == FULL:
                for i in range(d):
                    out[i * d + i] += self.floors.ridge[i]
                    for j in range(i):
                        out[j * d + i] = out[i * d + j]
            else:
                add_scaled(out, self.floors.ridge, 1, size)

    cdef void add_pooled_scatter(
        self, const double* second, double weight, double* out
    ) noexcept nogil:
        cdef Py_ssize_t g = self.n_components, d = self.d, k, other, i
        cdef double* apart = self.scratch
        add_scaled(out, second, weight, d * d)
        for k in range(g):
            for other in range(k):
                for i in range(d):
                    apart[i] = self.means[k * d + i] - self.means[other * d + i]
                for i in range(d):
                    add_scaled(
                        out + i * d, apart, weight * second[d * d + k * g + other] * apart[i], i + 1
                    )

    def factorisations(self, const double[::1] parameters, double[:, ::1] out):
        """Write R with R' R = covariance after the floors, and its inverse, as two flat rows."""
        self.load(&parameters[0])
        memcpy(&out[0, 0], self.roots, out.shape[1] * sizeof(double))
        memcpy(&out[1, 0], self.factors, out.shape[1] * sizeof(double))

    def score(
        self, const double[::1] weights, const double[:, ::1] means, const double[::1] factors,
        const double[::1] inverse_df, double[::1] log_density, double[:, ::1] posterior,
        int32_t[::1] labels,
    ):
        """The log-likelihood of a fitted model; fills the outputs that are not None."""
        self.weights, self.means, self.factors = &weights[0], &means[0, 0], &factors[0]
        if self.tails is not None:
            self.tails.load(&inverse_df[0])
        self.prepare()
        return self.evaluate(log_density, posterior, labels)
