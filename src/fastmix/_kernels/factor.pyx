"""Mixtures of factor analyzers by AECM, in Woodbury form: no p x p matrix is formed.

With r = x - mean, y = B' D^-1 r and M = I + B' D^-1 B, the squared Mahalanobis distance is
r' D^-1 r - y' M^-1 y, and the expected factors are f = M^-1 y.

The parameter vector is the weights and 1 / df (g each), padded to `head`, and then rows of length
`row_size`: g means, g * q rows of B', and g uniquenesses (one if shared).

Tall data are cut by samples, and each cycle is one fused pass. Wide data are cut by features,
and the few projections y are kept between phases.
"""

from libc.math cimport M_PI, fabs, log
from libc.stdint cimport int32_t
from libc.string cimport memcmp, memcpy, memset

from fastmix._kernels.blocks cimport (
    STRIP_SAMPLES, Shape, add_products, invert_root, log_product, whiten, with_rows,
)
from fastmix._kernels.family cimport count_tasks, is_empty, share
from fastmix._kernels.feature_tiles cimport (
    FEATURE_STEP, TILE_FEATURES, TILE_SAMPLES, buffer_size, gather, project, read_tile,
    standard_tile,
)
from fastmix._kernels.matrix cimport piece, span
from fastmix._kernels.samples cimport Samples
from fastmix._kernels.simd cimport (
    LANES, add_scaled, allocate, ceil_div, dot, release, round_up, splat, vec, vmax,
)
from fastmix._kernels.tails cimport Tails


cdef class FactorFamily(Family):
    def __init__(
        self, Samples samples, Py_ssize_t n_components, Py_ssize_t n_factors, bint shared,
        const double[:, ::1] floors, Py_ssize_t n_workers, spread, Tails tails=None,
    ):
        self.set_up(samples, n_components, floors, n_workers, spread, tails)
        self.lay_out(n_components, n_factors, shared, 0, 0, 0)

    cdef int lay_out(
        self, Py_ssize_t g, Py_ssize_t q, bint shared, Py_ssize_t extra_head,
        Py_ssize_t extra_totals, Py_ssize_t extra_rows,
    ) except -1:
        """Allocate for g analyzers, and for what a subclass adds."""
        cdef Samples samples = self.samples
        cdef Py_ssize_t n = samples.n_samples, p = samples.n_features
        self.g, self.p, self.q, self.shared, self.wide = g, p, q, shared, p >= n
        self.wide |= p >= 2 * TILE_FEATURES and 16 * p >= n
        self.wide &= samples.elsewhere is None and not samples.is_part
        self.n_uniquenesses = 1 if shared else g
        self.head, self.row_size = FactorFamily.layout(2 * self.n_components + extra_head, p)
        self.n_parameters = self.head + (g * (1 + q) + self.n_uniquenesses) * self.row_size
        self.cost = <double>n * (p + 16) * (g * (2 * q + 6) + 8)

        # An even number of equal bands, so that a few of them can be shared out fairly.
        cdef Py_ssize_t most_tasks = ceil_div(p, TILE_FEATURES)
        most_tasks += most_tasks % 2 if most_tasks > 1 else 0
        self.band_size = round_up(ceil_div(p, most_tasks), FEATURE_STEP)
        cdef Py_ssize_t block = n if self.wide else min(n, <Py_ssize_t>TILE_SAMPLES)
        self.stride = round_up(block, STRIP_SAMPLES) + 8
        self.tile_size = buffer_size(samples)
        self.projected_size = g * (1 + q) * self.stride
        self.extra_start = 1 + 3 * self.n_components + g * q * q
        self.totals_size = round_up(self.extra_start + extra_totals, 8)
        if self.wide:
            self.partial_size = self.projected_size
            self.n_chunks = count_tasks(self.cost / 3, most_tasks, self.partial_size)
        else:
            self.partial_size = self.totals_size + g * (1 + q) * self.row_size
            self.n_chunks = count_tasks(self.cost / 4, ceil_div(n, 64), self.partial_size)
        self.n_bands = count_tasks(8.0 * p * g * (q + 2) * q, most_tasks, 1)
        self.reserve(
            self.tile_size + self.projected_size + g * (1 + q) * TILE_FEATURES
            + (q + 2 + 2 * self.n_components + extra_rows) * max(self.stride, q + 8)
        )
        self.precisions = allocate(
            (self.n_uniquenesses + 1) * self.row_size + self.n_chunks * self.partial_size
            + self.projected_size + (self.n_bands + 1) * self.totals_size + g * (1 + 3 * q * q)
            + self.wide * g * (self.stride + self.row_size)
        )
        self.zeros = self.precisions + self.n_uniquenesses * self.row_size
        self.partials = self.zeros + self.row_size
        self.projected = self.partials + self.n_chunks * self.partial_size
        self.totals = self.projected + self.projected_size
        self.band_partials = self.totals + self.totals_size
        self.half_log_dets = self.band_partials + self.n_bands * self.totals_size
        self.roots = self.half_log_dets + g
        self.inverses, self.solvers = self.roots + g * q * q, self.roots + 2 * g * q * q
        self.settled = self.solvers + g * q * q
        return 0

    @staticmethod
    def layout(Py_ssize_t head, Py_ssize_t n_features):
        """`head` and `row_size`. Rows a multiple of 256 apart would share cache sets."""
        cdef Py_ssize_t row_size = round_up(n_features, FEATURE_STEP)
        return round_up(head, 8), row_size + FEATURE_STEP * (row_size % 256 == 0)

    def __dealloc__(self):
        release(self.precisions)

    def settings(self):
        return {"expands": self.expands}

    cdef int load_features(self, const double* parameters) except -1 nogil:
        """Fills `precisions` and the first of `band_partials`. Returns 1 if a floor was hit."""
        cdef Py_ssize_t g = self.g, q = self.q, k
        cdef double* sums = self.band_partials
        if self.tails is not None:
            self.tails.load(parameters + self.n_components)
        self.weights, self.means = parameters, parameters + self.head
        self.loadings = self.means + g * self.row_size
        self.uniquenesses = self.loadings + g * q * self.row_size
        self.run(PREPARE, self.n_bands)
        for k in range(1, self.n_bands):
            add_scaled(sums, sums + k * self.totals_size, 1, self.totals_size)
        return sums[0] > 0

    cdef int load(self, const double* parameters) except -1 nogil:
        cdef Py_ssize_t g = self.g, q = self.q, k, a, b
        cdef bint collapsed = self.load_features(parameters)
        cdef double* sums = self.band_partials
        cdef double* matrix
        cdef double* root
        for k in range(g):
            collapsed |= is_empty(self.weights[k])
            matrix, root = sums + 1 + g + k * q * q, self.roots + k * q * q
            for a in range(q):
                matrix[a * q + a] += 1
            invert_root(matrix, q, root)
            for a in range(q):
                for b in range(q):
                    self.inverses[(k * q + a) * q + b] = dot(root + a * q, root + b * q, q)
            self.half_log_dets[k] = sums[1 + (0 if self.shared else k)] / 2
            self.half_log_dets[k] += log_product(root, q, q + 1)
        return collapsed

    cdef void prepare(self, Span band, double* sums, double* spare) noexcept nogil:
        """Apply the floors to a band of features, and add its terms of log |D^-1| and M."""
        cdef Py_ssize_t g = self.g, q = self.q, size = self.row_size, u, k, a, j
        cdef double floors[TILE_FEATURES]
        cdef const double* row
        cdef double* precision
        cdef long hits = 0
        for u in range(self.n_uniquenesses):
            row, precision = self.uniquenesses + u * size, self.precisions + u * size + band.start
            if self.floors.absolute == NULL:
                for j in range(band.size):
                    precision[j] = 1 / row[band.start + j]
            else:
                self.find_floors(band, u, floors)
                for j in range(band.size):
                    precision[j] = 1 / max(row[band.start + j], floors[j])
                for j in range(band.size):
                    hits += (row[band.start + j] <= floors[j]) & (
                        self.floors.exempt[band.start + j] == 0
                    )
            sums[1 + u] += log_product(precision, band.size, 1)
        sums[0] += hits
        for k in range(g):
            row = self.loadings + k * q * size + band.start
            memset(spare, 0, q * (q + 8) * sizeof(double))
            project(
                standard_tile(row, q, band.size, size), self.analyzer(k, band, NULL, q), 0, 1, NULL,
                spare, q + 8,
            )
            for a in range(q):
                add_scaled(sums + 1 + g + (k * q + a) * q, spare + a * (q + 8), 1, q)

    cdef void find_floors(self, Span band, Py_ssize_t u, double* floors) noexcept nogil:
        """The relative floor is a share of the variance that the factors explain."""
        cdef Py_ssize_t v, k, a, j
        cdef vec explained, largest, loading
        for v in range(ceil_div(band.size, LANES)):
            largest = splat(0)
            for k in range(u, self.g if self.shared else u + 1):
                explained = splat(0)
                for a in range(k * self.q, (k + 1) * self.q):
                    loading = (<const vec*>(self.loadings + a * self.row_size + band.start))[v]
                    explained += loading * loading
                largest = vmax(largest, explained)
            (<vec*>floors)[v] = largest
        for j in range(band.size):
            floors[j] *= self.floors.relative[band.start + j]
            floors[j] = max(self.floors.absolute[band.start + j], floors[j])

    cdef Analyzer analyzer(
        self, Py_ssize_t k, Span band, const double* means, Py_ssize_t n_factors
    ) noexcept nogil:
        cdef Py_ssize_t size = self.row_size
        if means != NULL:
            means += k * size + band.start
        return Analyzer(
            means, self.precisions + (0 if self.shared else k * size) + band.start,
            self.loadings + k * self.q * size + band.start, n_factors, size,
        )

    cdef int step(self, double* updated, double* log_likelihood) except -1 nogil:
        cdef Py_ssize_t g = self.g, k
        self.begin(self.weights, updated != NULL)
        self.updated, self.cycle = updated, SCORING if updated == NULL else MEANS
        self.expect(WIDE_PROJECT)
        log_likelihood[0] = self.totals[0]
        if updated == NULL:
            return 0
        for k in range(g):
            updated[k] = self.totals[1 + k] / self.samples.total_weight
        if self.tails is not None:
            self.tails.update(self.totals + 1, updated + g)
            self.tails.load(updated + g)
        if not self.wide:
            self.update_means(span(0, self.p), self.partials + self.totals_size, self.row_size)
        self.cycle = LOADINGS
        if self.wide and self.is_settled():
            memcpy(updated + self.head, self.means, g * self.row_size * sizeof(double))
            self.expect(WIDE_AGAIN)
        elif self.wide:
            memcpy(self.settled, self.projected, g * self.stride * sizeof(double))
            self.expect(WIDE_MEANS)
            memcpy(self.settled + g * self.stride, updated + self.head, g * self.row_size * 8)
        else:
            self.expect(TALL_PASS)
        self.find_solvers()
        return self.finish_loadings()

    cdef bint is_settled(self) noexcept nogil:
        """Whether the means are already those of the current shares, so cycle 1 needs no pass.

        With many features the shares are soon 0 or 1, and then stop changing.
        """
        cdef Py_ssize_t g = self.g, k, i
        cdef const double* means = self.settled + g * self.stride
        for k in range(g):
            for i in range(k * self.stride, k * self.stride + self.samples.n_samples):
                if not fabs(self.projected[i] - self.settled[i]) <= 1e-18 * self.totals[1 + g + k]:
                    return False
            if memcmp(means + k * self.row_size, self.means + k * self.row_size, self.p * 8):
                return False
        return True

    cdef int finish_loadings(self) except -1 nogil:
        if self.wide:
            self.run(WIDE_LOADINGS, self.n_chunks)
        else:
            self.update_loadings(span(0, self.p), self.partials + self.totals_size, self.row_size)
        return 0

    cdef int expect(self, int wide_phase) except -1 nogil:
        """The E-step of the current cycle, ending with `totals`."""
        cdef Py_ssize_t size = self.partial_size, chunk
        if not self.wide:
            self.sweep(TALL_PASS, self.n_chunks, self.partials, size, self.used_size())
            memcpy(self.totals, self.partials, self.totals_size * sizeof(double))
            return 0
        if wide_phase != WIDE_AGAIN:
            self.run(wide_phase, self.n_chunks)
        memcpy(self.projected, self.partials, size * sizeof(double))
        for chunk in range(1, self.n_chunks):
            add_scaled(self.projected, self.partials + chunk * size, 1, size)
        memset(self.totals, 0, self.totals_size * sizeof(double))
        self.weigh(span(0, self.samples.n_samples), self.projected, self.totals, self.scratch)
        return 0

    cdef Py_ssize_t used_size(self) noexcept nogil:
        """How much of a tall partial the current cycle fills."""
        if self.cycle == LOADINGS:
            return self.partial_size
        return self.totals_size + (self.cycle == MEANS) * self.g * self.row_size

    cdef void run_task(self, int phase, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t moments_size = self.g * (1 + self.q) * TILE_FEATURES, i
        cdef double* moments = scratch + self.tile_size + self.projected_size
        cdef Work work = Work(
            Reader(scratch, -1, -1), scratch + self.tile_size, moments, moments + moments_size
        )
        cdef double* partial = self.partials + task * self.partial_size
        cdef Span features
        if phase == TALL_PASS:
            self.tall_pass(
                share(task, self.n_chunks, self.samples.n_samples, 64), partial, &work
            )
            return
        features = share(
            task, self.n_bands if phase == PREPARE else self.n_chunks, self.p, self.band_size
        )
        if phase == PREPARE:
            partial = self.band_partials + task * self.totals_size
            memset(partial, 0, self.totals_size * sizeof(double))
        elif phase == WIDE_PROJECT:
            memset(partial, 0, self.partial_size * sizeof(double))
        elif phase == WIDE_MEANS:  # distances are redone, and projections only shifted
            memset(partial, 0, self.g * self.stride * sizeof(double))
        for i in range(ceil_div(features.size, self.band_size)):
            if phase == PREPARE:
                self.prepare(piece(features, i, self.band_size), partial, work.spare)
            else:
                self.wide_band(phase, piece(features, i, self.band_size), partial, &work)

    cdef void tall_pass(self, Span chunk, double* partial, Work* work) noexcept nogil:
        cdef Py_ssize_t n_bands = ceil_div(self.p, TILE_FEATURES), block, i
        cdef const double* means = self.means
        cdef Span rows, band
        cdef Tile tile
        if self.cycle == LOADINGS:
            means = self.updated + self.head
        memset(partial, 0, self.used_size() * sizeof(double))
        for block in range(ceil_div(chunk.size, TILE_SAMPLES)):
            rows = piece(chunk, block, TILE_SAMPLES)
            memset(work.projected, 0, self.projected_size * sizeof(double))
            for i in range(n_bands):
                band = piece(span(0, self.p), i, TILE_FEATURES)
                tile = read_tile(self.samples, rows, band, &work.reader)
                self.project_tile(tile, band, means, self.q, work.projected)
            self.weigh(rows, work.projected, partial, work.spare)
            for i in range(0 if self.cycle == SCORING else n_bands):
                band = piece(span(0, self.p), n_bands - 1 - i, TILE_FEATURES)
                tile = read_tile(self.samples, rows, band, &work.reader)
                self.gather_tile(
                    tile, band, self.cycle, work.projected, partial + self.totals_size + band.start,
                    self.row_size,
                )

    cdef void wide_band(self, int phase, Span band, double* partial, Work* work) noexcept nogil:
        cdef Span everyone = span(0, self.samples.n_samples), rows
        cdef Py_ssize_t n_blocks = ceil_div(everyone.size, TILE_SAMPLES), block
        cdef Cycle cycle = MEANS if phase == WIDE_MEANS else LOADINGS
        if phase != WIDE_PROJECT:
            memset(
                work.moments, 0,
                self.g * (1 if cycle == MEANS else 1 + self.q) * TILE_FEATURES * 8,
            )
            for block in range(n_blocks):
                rows = piece(everyone, block, TILE_SAMPLES)
                self.gather_tile(
                    read_tile(self.samples, rows, band, &work.reader), band, cycle,
                    self.projected + rows.start, work.moments, TILE_FEATURES,
                )
        if phase == WIDE_LOADINGS:
            self.update_loadings(band, work.moments, TILE_FEATURES)
            return
        if phase == WIDE_MEANS:
            self.update_means(band, work.moments, TILE_FEATURES)
            self.shift_projections(band, partial, work.spare)
        for block in range(n_blocks - 1, -1, -1):
            rows = piece(everyone, block, TILE_SAMPLES)
            self.project_tile(
                read_tile(self.samples, rows, band, &work.reader), band,
                self.means if phase == WIDE_PROJECT else self.updated + self.head,
                self.q if phase == WIDE_PROJECT else 0, partial + rows.start,
            )

    cdef void project_tile(
        self, Tile tile, Span band, const double* means, Py_ssize_t n_factors, double* projected
    ) noexcept nogil:
        cdef Py_ssize_t g = self.g, k
        for k in range(g):
            project(
                tile, self.analyzer(k, band, means, n_factors), k, g, projected + k * self.stride,
                projected + (g + k * self.q) * self.stride, self.stride,
            )

    cdef void shift_projections(self, Span band, double* projected, double* spare) noexcept nogil:
        """Moving a mean moves every y by the same amount."""
        cdef Py_ssize_t g = self.g, q = self.q, size = self.row_size, k, a, v
        cdef vec* row
        for k in range(g):
            memset(spare, 0, q * 8 * sizeof(double))
            project(
                standard_tile(self.updated + self.head + k * size + band.start, 1, band.size, 0),
                self.analyzer(k, band, self.means, q), 0, 1, NULL, spare, 8,
            )
            for a in range(q):
                row = <vec*>(projected + (g + k * q + a) * self.stride)
                for v in range(self.stride // LANES):
                    row[v] -= spare[8 * a]

    cdef void weigh(
        self, Span rows, double* projected, double* totals, double* spare
    ) noexcept nogil:
        """Distances become shares tau u and, if they are needed, projections tau u f."""
        cdef Py_ssize_t g = self.g, q = self.q, k, a, b, v, i
        cdef Shape shape = Shape(
            q, round_up(rows.size, STRIP_SAMPLES) // LANES, self.stride // LANES
        )
        cdef const double* weights = self.weights if self.cycle != LOADINGS else self.updated
        cdef vec* shares = <vec*>projected
        cdef vec* factors = <vec*>spare
        cdef vec* saved = factors + (q + 2) * shape.stride
        cdef vec* y
        cdef double norm
        for k in range(g):
            y = shares + (g + k * q) * shape.stride
            whiten(y, shape, self.zeros, self.roots + k * q * q, NULL, factors)
            norm = log(weights[k]) + self.half_log_dets[k] - self.p / 2.0 * log(2 * M_PI)
            for v in range(shape.n_vectors):
                shares[k * shape.stride + v] -= factors[v]
            self.to_log_density(k, norm, 1, shares, shape, rows.size, saved)
        totals[0] += self.assign(shares, with_rows(shape, g), rows, factors)
        if self.cycle != SCORING:
            self.add_masses(shares, shape, saved, totals + 1)
        for k in range(g if self.cycle == LOADINGS or self.factor_scores != NULL else 0):
            y = shares + (g + k * q) * shape.stride
            memset(spare, 0, q * self.stride * sizeof(double))
            for a in range(q):
                for b in range(q):
                    add_scaled(
                        spare + a * self.stride, <double*>(y + b * shape.stride),
                        self.inverses[(k * q + a) * q + b], shape.n_vectors * LANES,
                    )
            for a in range(q):
                for v in range(shape.n_vectors):
                    y[a * shape.stride + v] = (
                        factors[a * shape.stride + v] * shares[k * shape.stride + v]
                    )
                for i in range(0 if self.factor_scores == NULL else rows.size):
                    self.factor_scores[(rows.start + i) * q + a] += (
                        (<double*>y)[a * self.stride + i]
                    )
            add_products(y, factors, shape, totals + 1 + 3 * g + k * q * q)

    cdef void gather_tile(
        self, Tile tile, Span band, Cycle cycle, const double* projected, double* moments,
        Py_ssize_t size,
    ) noexcept nogil:
        """Rows of `moments`: sum(tau r) (g); or sum(tau r^2) (g) and then sum(tau f r') (g q)."""
        cdef Py_ssize_t g = self.g, q = self.q, k, at
        cdef const double* shares
        for k in range(g):
            shares, at = projected + k * self.stride, k * self.row_size + band.start
            if cycle == MEANS:
                gather(tile, self.means + at, shares, shares, 1, 0, moments + k * size, NULL, size)
            else:
                gather(
                    tile, self.updated + self.head + at, shares,
                    projected + (g + k * q) * self.stride, q, self.stride,
                    moments + (g + k * q) * size, moments + k * size, size,
                )

    cdef double per_mass(self, Py_ssize_t k) noexcept nogil:
        return 1 / self.totals[1 + k] if self.totals[1 + k] > 1e-200 else 0

    cdef void update_means(self, Span band, const double* moments, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t k, at
        for k in range(self.g):
            at = k * self.row_size + band.start
            memcpy(self.updated + self.head + at, self.means + at, band.size * sizeof(double))
            add_scaled(
                self.updated + self.head + at, moments + k * size, self.per_mass(self.g + k),
                band.size,
            )

    cdef void find_solvers(self) noexcept nogil:
        cdef Py_ssize_t g = self.g, q = self.q, k, a, b
        cdef double* matrix
        for k in range(g):
            matrix = self.totals + 1 + 3 * g + k * q * q
            for a in range(q):
                for b in range(a + 1):
                    matrix[b * q + a] = (
                        matrix[a * q + b] * self.per_mass(k) + self.inverses[(k * q + a) * q + b]
                    )
            invert_root(matrix, q, self.solvers + k * q * q)

    cdef void update_loadings(
        self, Span band, const double* moments, Py_ssize_t size
    ) noexcept nogil:
        """With T = V G solver, B = T solver' and D = diag(V - T T')."""
        cdef Py_ssize_t g = self.g, q = self.q, k, a, b, v
        cdef Py_ssize_t apart = self.row_size // LANES, n_vectors = ceil_div(band.size, LANES)
        cdef double* first_row = self.updated + self.head + band.start
        cdef const double* solver
        cdef const vec* products
        cdef vec* loadings
        cdef vec* uniqueness
        cdef vec residual, entry
        cdef double per_mass, weight
        for k in range(g):
            solver, per_mass = self.solvers + k * q * q, self.per_mass(k)
            products = <const vec*>(moments + (g + k * q) * size)
            loadings = <vec*>first_row + (g + k * q) * apart
            uniqueness = <vec*>first_row + (g * (1 + q) + (0 if self.shared else k)) * apart
            weight = self.totals[1 + k] / self.samples.total_weight if self.shared else 1
            if k < self.n_uniquenesses:
                memcpy(uniqueness, self.floors.ridge + band.start, band.size * sizeof(double))
            for v in range(n_vectors):
                residual = (<const vec*>(moments + k * size))[v] * per_mass
                for a in range(q):
                    entry = splat(0)
                    for b in range(a + 1):
                        entry += products[b * (size // LANES) + v] * solver[b * q + a]
                    entry *= per_mass
                    loadings[a * apart + v] = entry
                    residual -= entry * entry
                uniqueness[v] += residual * weight
                for a in range(0 if self.expands else q):
                    entry = splat(0)
                    for b in range(a, q):
                        entry += loadings[b * apart + v] * solver[a * q + b]
                    loadings[a * apart + v] = entry

    def floored_precisions(self, const double[::1] parameters, double[:, ::1] out):
        """Write 1 / D after the floors, a row for each uniqueness."""
        cdef Py_ssize_t u
        self.load(&parameters[0])
        for u in range(self.n_uniquenesses):
            memcpy(&out[u, 0], self.precisions + u * self.row_size, self.p * sizeof(double))

    def score(
        self, const double[::1] parameters, double[::1] log_density, double[:, ::1] posterior,
        int32_t[::1] labels, double[:, ::1] factor_scores,
    ):
        """The log-likelihood; fills the outputs that are not None. factor_scores starts at 0."""
        self.factor_scores = NULL if factor_scores is None else &factor_scores[0, 0]
        try:
            self.load(&parameters[0])
            return self.evaluate(log_density, posterior, labels)
        finally:
            self.factor_scores = NULL
