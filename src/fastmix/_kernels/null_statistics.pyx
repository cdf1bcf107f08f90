"""Test statistics of a tile of features under a batch of relabellings.

A feature is centred, scaled to unit norm, and rounded with its squares to a grid on which every
subset sum is exact. Sums then do not depend on the order of addition or the vector width.
"""

cimport cython
from libc.math cimport NAN, ceil, ldexp, log2
from libc.string cimport memset

from fastmix._kernels.matrix cimport picked, span
from fastmix._kernels.moments cimport if_present, rescale_tile
from fastmix._kernels.simd cimport (
    allocate, at_least, ceil_div, ivec, less, release, round_up, splat, vfma, vlog1p, vmax, vmin,
    vsqrt, where,
)
from fastmix._kernels.subset_sums cimport BUNDLE, TABLE_SIZE, TILE

cdef enum:
    STRETCH_ROWS = 512  # rows of sums per table: enough to repay it, few enough for L2
    TAIL_CAP = 40
    TAIL_BEND = 8

SURFACE_SHAPE = (DF_TERMS, TAIL_TERMS)
SURFACE_TAIL = (TAIL_CAP, TAIL_BEND)


cpdef double grid(Py_ssize_t n_samples) noexcept nogil:
    """The finest spacing at which sums as large as sqrt(n_samples) are exact."""
    return ldexp(1, <int>ceil(log2(n_samples) / 2) - 51)


cdef inline vec root(vec x) noexcept nogil:
    """Rounding can leave a sum of squares just below zero."""
    return vsqrt(vmax(x, splat(0)))


cdef inline vec if_at_least(vec x, double least, vec statistic) noexcept nogil:
    return where(at_least(x, splat(least)), statistic, splat(NAN))


cdef inline void reciprocals(
    vec n0, vec n1, vec* per_n0, vec* per_n1, vec* per_df0, vec* per_df1
) noexcept nogil:
    """One division serves all four."""
    cdef vec inverse = splat(1) / (n0 * (n0 - 1.0) * n1 * (n1 - 1.0))
    cdef vec first = inverse * n1 * (n1 - 1.0), second = inverse * n0 * (n0 - 1.0)
    per_df0[0], per_df1[0] = first * n0, second * n1
    per_n0[0], per_n1[0] = first * (n0 - 1.0), second * (n1 - 1.0)


cdef inline vec horner(const double* terms, Py_ssize_t stride, vec x) noexcept nogil:
    cdef vec result = splat(terms[(DF_TERMS - 1) * stride])
    cdef Py_ssize_t a
    for a in range(DF_TERMS - 2, -1, -1):
        result = result * x + terms[a * stride]
    return result


cdef inline void put_on_grid(
    NullStatistics null, const vec* unit, bint has_missing, bint wants_squares
) noexcept nogil:
    cdef Py_ssize_t n = null.X.n_samples, i, v, at
    cdef vec* values = null.values
    cdef vec* squares = null.squares
    cdef vec* present = null.present
    cdef vec mean[TILE_VECTORS]
    cdef vec count[TILE_VECTORS]
    cdef vec norm[TILE_VECTORS]
    cdef vec value_total[TILE_VECTORS]
    cdef vec square_total[TILE_VECTORS]
    cdef vec x
    cdef double rounder = 1.5 * ldexp(grid(n), 52)
    for v in range(TILE_VECTORS):
        mean[v] = norm[v] = value_total[v] = square_total[v] = splat(0)
        count[v] = splat(0 if has_missing else n)
    for i in range(n):
        for v in range(TILE_VECTORS):
            x = values[i * TILE_VECTORS + v]
            if has_missing:
                present[i * TILE_VECTORS + v] = if_present(x, splat(1))
                count[v] += if_present(x, splat(1))
            mean[v] += if_present(x, x) if has_missing else x
    for v in range(TILE_VECTORS):
        mean[v] = mean[v] / count[v] if null.form != SIGNED else splat(0)
    for i in range(n):
        for v in range(TILE_VECTORS):
            x = values[i * TILE_VECTORS + v] - mean[v]
            x = if_present(x, x) if has_missing else x
            norm[v] = vfma(x, x, norm[v])
    for v in range(TILE_VECTORS):
        norm[v] = splat(1) / vsqrt(norm[v])
    for i in range(n):
        for v in range(TILE_VECTORS):
            at = i * TILE_VECTORS + v
            x = values[at] - mean[v]
            x = vfma(if_present(x, x) if has_missing else x, norm[v], splat(rounder)) - rounder
            values[at] = x
            value_total[v] += x
            if wants_squares:
                x = vfma(x, x, splat(rounder)) - rounder
                squares[at] = x
                square_total[v] += x
    for v in range(TILE_VECTORS):
        null.n_present[v], null.fudge[v] = count[v], norm[v] * null.s0 / unit[v]
        null.value_total[v], null.square_total[v] = value_total[v], square_total[v]


@cython.final
cdef class NullStatistics:
    """Scratch and state for one thread.

    class_sizes : for a numeric outcome, which must be centred with unit norm, any one number
    s0 : added to the standard error, in the units of X
    slack : added to each sum of squares, to bound the effect of rounding
    surface, df_offset : the polynomial that turns a statistic into z; None to skip that step
    """

    def __cinit__(
        self, Matrix X, Relabellings batch, Form form, const double[::1] class_sizes,
        double s0=0, double slack=0, const double[:, ::1] surface=None, double df_offset=0,
    ):
        self.X, self.batch, self.form, self.s0, self.slack = X, batch, form, s0, slack
        self.surface, self.gives_z, self.df_offset = surface, surface is not None, df_offset
        self.stretch = round_up(min(ceil_div(STRETCH_ROWS, batch.n_subsets), batch.size), BUNDLE)
        cdef Py_ssize_t plane = 4 * batch.n_groups * TILE_VECTORS
        cdef Py_ssize_t rows = self.stretch * batch.n_subsets * TILE_VECTORS, k
        self.table = <vec*>allocate(
            TABLE_SIZE + (3 * plane + 5 * rows) * TILE // TILE_VECTORS + class_sizes.shape[0]
        )
        self.values = <vec*>(<double*>self.table + TABLE_SIZE)
        self.squares, self.present = self.values + plane, self.values + 2 * plane
        self.statistics = self.values + 3 * plane
        self.second_sums, self.counts = self.statistics + rows, self.statistics + 2 * rows
        self.df = self.statistics + 3 * rows
        self.scores = self.statistics + 4 * rows if self.gives_z else self.statistics
        self.class_sizes = <double*>(self.statistics + 5 * rows)
        for k in range(class_sizes.shape[0]):
            self.class_sizes[k] = class_sizes[k]
        self.outcome_squares = 1
        if batch.outcomes == NULL and form != SIGNED:
            self.outcome_squares = class_sizes[0] * class_sizes[1] / X.n_samples

    def __dealloc__(self):
        release(self.table)

    cdef void load(self, const Py_ssize_t* features, Py_ssize_t width) noexcept nogil:
        """Standardise up to TILE features. Lanes beyond `width` hold nothing of use."""
        cdef Py_ssize_t n = self.X.n_samples, i
        cdef vec origin[TILE_VECTORS]
        cdef vec unit[TILE_VECTORS]
        cdef bint in_order = True
        if width < TILE:
            memset(self.values, 0, n * TILE * sizeof(double))
        for i in range(width):
            in_order &= features[i] == features[0] + i
        self.X.read(
            span(0, n), span(features[0], width) if in_order else picked(features, width),
            <double*>self.values, TILE,
        )
        self.has_missing = rescale_tile(
            self.values, n, TILE_VECTORS, self.form != SIGNED, origin, unit
        )
        if self.has_missing:
            put_on_grid(self, unit, True, True)
        elif self.form == WELCH:
            put_on_grid(self, unit, False, True)
        else:
            put_on_grid(self, unit, False, False)

    cdef void compute(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """Fill `statistics` and `scores` for up to `stretch` relabellings; NaN where undefined."""
        if self.batch.outcomes != NULL:
            self.batch.sum_products(self.values, first, count, False, self.statistics)
            if self.has_missing:
                self.batch.sum_products(self.present, first, count, False, self.counts)
                self.batch.sum_products(self.present, first, count, True, self.second_sums)
        else:
            self.batch.sum_subsets(self.values, first, count, self.table, self.statistics)
            if self.form == WELCH:
                self.batch.sum_subsets(self.squares, first, count, self.table, self.second_sums)
            if self.has_missing and self.form != SIGNED:
                self.batch.sum_subsets(self.present, first, count, self.table, self.counts)
        if self.form == WELCH:
            self.welch(count)
        elif self.form == FISHER:
            self.fisher(count)
        elif self.form != SUM:
            self.student(count)
        if self.gives_z:
            self.standardise(count)

    cdef void student(self, Py_ssize_t count) noexcept nogil:
        """With s = sum(x y) and q = sum((y - mean y)^2), t = s / (sqrt((q - s^2) / df) + s0 q).

        y is the class indicator, the numeric outcome or, in the signed form, the sign.
        """
        cdef Py_ssize_t b, v, at
        cdef vec n, per_df, fudge, offset, s, q, t
        cdef ivec is_complete
        cdef bint varies = self.has_missing and self.form != SIGNED
        cdef bint numeric = self.batch.outcomes != NULL
        cdef double widened = 1 + self.slack, weight = 2 if self.form == SIGNED else 1
        for v in range(TILE_VECTORS):
            n, fudge = self.n_present[v], self.fudge[v]
            if self.form == SIGNED:
                q, offset, self.df[v] = n, self.value_total[v], n - 1.0
            else:
                q, offset, self.df[v] = splat(self.outcome_squares), splat(0), n - 2.0
            per_df, is_complete = splat(1) / self.df[v], at_least(n, splat(self.X.n_samples))
            for b in range(count):
                at = b * TILE_VECTORS + v
                s = self.statistics[at] * weight - offset
                if varies:
                    q = self.second_sums[at] if numeric else self.counts[at]
                    q -= self.counts[at] * self.counts[at] / n
                    q = where(is_complete, splat(self.outcome_squares), q)
                t = s / vfma(fudge, q, root(vfma(-s, s, q * widened) * per_df))
                self.statistics[at] = if_at_least(q, 1e-12, t) if varies else t

    cdef void welch(self, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t b, v, at
        cdef vec n0, n1, per_n0, per_n1, per_df0, per_df1
        cdef vec sum0, sum1, mean0, mean1, var0, var1, se, t, value_total, square_total, fudge
        cdef bint varies = self.has_missing, gives_z = self.gives_z
        cdef double slack = self.slack
        n0, n1 = splat(self.class_sizes[0]), splat(self.class_sizes[1])
        reciprocals(n0, n1, &per_n0, &per_n1, &per_df0, &per_df1)
        for v in range(TILE_VECTORS):
            value_total, square_total = self.value_total[v], self.square_total[v] + slack
            fudge = self.fudge[v]
            for b in range(count):
                at = b * TILE_VECTORS + v
                if varies:
                    n1 = self.counts[at]
                    n0 = self.n_present[v] - n1
                    reciprocals(n0, n1, &per_n0, &per_n1, &per_df0, &per_df1)
                sum1 = self.statistics[at]
                sum0 = value_total - sum1
                mean0, mean1 = sum0 * per_n0, sum1 * per_n1
                var0 = vmax(square_total - self.second_sums[at] - sum0 * mean0, splat(0))
                var1 = vmax(self.second_sums[at] + slack - sum1 * mean1, splat(0))
                var0, var1 = var0 * (per_n0 * per_df0), var1 * (per_n1 * per_df1)
                se = vsqrt(var0 + var1)
                t = (mean1 - mean0) / (se + fudge)
                self.statistics[at] = if_at_least(vmin(n0, n1), 2, t) if varies else t
                if gives_z:
                    # Satterthwaite's; the bound also settles 0 / 0.
                    self.df[at] = vmin(
                        (var0 + var1) * (var0 + var1)
                        / (var0 * var0 * per_df0 + var1 * var1 * per_df1),
                        n0 + n1 - 2.0,
                    )

    cdef void fisher(self, Py_ssize_t count) noexcept nogil:
        """sqrt(between / df1) / (sqrt(within / df2) + s0 / sqrt(sum(1 / n_k)))"""
        cdef Py_ssize_t n_subsets = self.batch.n_subsets, b, v, k, at
        cdef vec size, per_size, s, rest, rest_size, between, per_sizes, least, per_df, t
        cdef bint varies = self.has_missing, fudged = self.s0 != 0
        cdef double per_df1 = 1.0 / n_subsets, widened = 1 + self.slack
        for v in range(TILE_VECTORS):
            self.df[v] = self.n_present[v] - (n_subsets + 1.0)
            per_df = splat(1) / self.df[v]
            for b in range(count):
                rest, rest_size, least = self.value_total[v], self.n_present[v], splat(1)
                between = per_sizes = splat(0)
                for k in range(n_subsets + 1):
                    at = (b * n_subsets + k) * TILE_VECTORS + v
                    s = self.statistics[at] if k < n_subsets else rest
                    if varies:
                        size = self.counts[at] if k < n_subsets else rest_size
                        per_size, least = splat(1) / size, vmin(least, size)
                        rest_size -= size
                    else:
                        per_size = splat(1 / self.class_sizes[k + 1 if k < n_subsets else 0])
                    rest -= s
                    between += s * s * per_size
                    per_sizes += per_size
                s = vmax(widened - between, splat(0)) * per_df
                if fudged:
                    t = vsqrt(between * per_df1) / (vsqrt(s) + self.fudge[v] / vsqrt(per_sizes))
                else:
                    t = vsqrt(between * per_df1 / s)
                self.statistics[b * TILE_VECTORS + v] = if_at_least(least, 1, t)

    cdef void standardise(self, Py_ssize_t count) noexcept nogil:
        """The z (for F, the chi) with the same tail area as each statistic.

        With L = log(1 + df1 t^2 / df), z = sqrt((df + df1 / 2 - 1) L) times a factor near 1 that
        is smooth in 1 / df and L. `surface` is that factor as a polynomial.
        """
        cdef const double* surface = &self.surface[0, 0]
        cdef vec terms[TAIL_TERMS]
        cdef vec df, per_df, t, tail, u, x, factor, z
        cdef double df1 = self.batch.n_subsets, offset = self.df_offset
        cdef Py_ssize_t b, v, c, at
        cdef bint df_varies = self.form == WELCH
        for v in range(TILE_VECTORS):
            for b in range(count):
                at = b * TILE_VECTORS + v
                if df_varies or b == 0:
                    df = self.df[at]
                    per_df = splat(df1) / df
                    u = per_df if df_varies else splat(1 + offset) / (df + offset)
                    for c in range(TAIL_TERMS):
                        terms[c] = horner(surface + c, TAIL_TERMS, u * 2.0 - 1.0)
                t = self.statistics[at]
                tail = vlog1p(vmin(splat(2e17), t * t * per_df))  # under TAIL_CAP
                x = tail / (tail + <double>TAIL_BEND)
                x = x * (2.0 * (TAIL_CAP + TAIL_BEND) / TAIL_CAP) - 1.0
                factor = terms[TAIL_TERMS - 1]
                for c in range(TAIL_TERMS - 2, -1, -1):
                    factor = factor * x + terms[c]
                z = vsqrt((df + (df1 / 2 - 1)) * tail) * factor
                self.scores[at] = where(less(t, splat(0)), -z, z)

    def write(
        self, const Py_ssize_t[::1] features, double[:, :] statistics, double[:, :] scores=None
    ):
        """Store every value, in arrays of shape (n_relabellings, len(features))."""
        cdef Py_ssize_t tile, start, width, part, first, count, b, j
        cdef bint wants_scores = scores is not None
        with nogil:
            for tile in range(ceil_div(features.shape[0], TILE)):
                start = tile * TILE
                width = min(<Py_ssize_t>TILE, features.shape[0] - start)
                self.load(&features[start], width)
                for part in range(ceil_div(self.batch.size, self.stretch)):
                    first = part * self.stretch
                    count = min(self.stretch, self.batch.size - first)
                    self.compute(first, count)
                    for b in range(count):
                        for j in range(width):
                            statistics[first + b, start + j] = (
                                (<double*>self.statistics)[b * TILE + j]
                            )
                            if wants_scores:
                                scores[first + b, start + j] = (<double*>self.scores)[b * TILE + j]
