"""One least-squares fit for each feature, each on the samples where it is present.

Intercepts (one for all samples, or one for each pair) are absorbed by centring within blocks,
so they cost nothing. The other columns come as an orthonormal basis Q, with the tested ones
last. A complete feature then has Q' Q = I; any other gets its own small Cholesky factor L.
"""

from libc.string cimport memset

from fastmix._kernels.matrix cimport Matrix, picked, span
from fastmix._kernels.moments cimport HAS_INFINITE, if_present, rescale_tile
from fastmix._kernels.simd cimport (
    LANES, STRIP, allocate, ceil_div, ivec, less, release, splat, store_some, vec, vmax, vsqrt,
    where,
)

cdef enum:
    WIDTH = STRIP * LANES

# Rows of the output.
cpdef enum:
    UNIT  # of the feature; the next four rows are in it
    ESTIMATE  # of the last column's coefficient
    TESTED_SQUARES
    RESIDUAL_SQUARES
    TOTAL_SQUARES  # within blocks
    UNSCALED_ERROR  # the estimate's standard error over the residual standard deviation
    TESTED_RANK
    RESIDUAL_DF
    N_OUTPUTS

cdef double ALIASED = 1e-10  # what is left of a column, whose complete sum of squares is 1


cdef struct Model:
    const double* basis  # (n, k)
    const Py_ssize_t* bounds
    Py_ssize_t n, k, n_tested, n_blocks


cdef void centre_blocks(
    Model model, vec* x, const vec* present, vec* df, const ivec* spared
) noexcept nogil:
    """Centre each block over its present samples. `df` loses one for each that has any."""
    cdef vec sums[STRIP]
    cdef vec counts[STRIP]
    cdef Py_ssize_t block, i, v
    for block in range(model.n_blocks):
        for v in range(STRIP):
            sums[v] = counts[v] = splat(0)
        for i in range(model.bounds[block], model.bounds[block + 1]):
            for v in range(STRIP):
                sums[v] += x[i * STRIP + v] * present[i * STRIP + v]
                counts[v] += present[i * STRIP + v]
        for v in range(STRIP):
            sums[v] /= vmax(counts[v], splat(1))
            if spared != NULL:
                sums[v] = where(spared[v], splat(0), sums[v])
            if df != NULL:
                df[v] -= where(less(splat(0), counts[v]), splat(1), splat(0))
        for i in range(model.bounds[block], model.bounds[block + 1]):
            for v in range(STRIP):
                x[i * STRIP + v] = (x[i * STRIP + v] - sums[v]) * present[i * STRIP + v]


cdef inline void times_basis(Model model, const vec* x, Py_ssize_t column, vec* out) noexcept nogil:
    cdef vec sums[STRIP]
    cdef Py_ssize_t i, v
    for v in range(STRIP):
        sums[v] = splat(0)
    for i in range(model.n):
        for v in range(STRIP):
            sums[v] += x[i * STRIP + v] * model.basis[i * model.k + column]
    for v in range(STRIP):
        out[v] = sums[v]


cdef inline void add_squares(const vec* x, Py_ssize_t n, vec* out) noexcept nogil:
    cdef vec sums[STRIP]
    cdef Py_ssize_t i, v
    for v in range(STRIP):
        sums[v] = splat(0)
    for i in range(n):
        for v in range(STRIP):
            sums[v] += x[i * STRIP + v] * x[i * STRIP + v]
    for v in range(STRIP):
        out[v] = sums[v]


cdef void factor_gram(
    Model model, const vec* present, const ivec* complete, vec* work, vec* lower
) noexcept nogil:
    """L, with 1 / L[a, a] on its diagonal, or 0 there if missing values alias column a.

    Complete features get the identity exactly, so that their neighbours do not affect them.
    """
    cdef Py_ssize_t k = model.k, a, b, c, i, v
    cdef vec entry
    for a in range(k):
        for i in range(model.n):
            for v in range(STRIP):
                work[i * STRIP + v] = present[i * STRIP + v] * model.basis[i * k + a]
        centre_blocks(model, work, present, NULL, NULL)
        for b in range(a + 1):
            times_basis(model, work, b, lower + (a * k + b) * STRIP)
            for v in range(STRIP):
                entry = lower[(a * k + b) * STRIP + v]
                for c in range(b):
                    entry -= lower[(a * k + c) * STRIP + v] * lower[(b * k + c) * STRIP + v]
                if b < a:
                    entry *= lower[(b * k + b) * STRIP + v]
                else:
                    entry = where(less(splat(ALIASED), entry), splat(1) / vsqrt(entry), splat(0))
                lower[(a * k + b) * STRIP + v] = where(complete[v], splat(a == b), entry)


cdef void solve(Model model, const vec* lower, vec* coefficients, vec* out) noexcept nogil:
    """From Q' x to the coefficients. A NULL `lower` is the identity."""
    cdef Py_ssize_t k = model.k, a, b, v
    cdef vec entry, pivot = splat(1), counted
    cdef ivec estimable
    for v in range(STRIP):
        for a in range(k):
            entry = coefficients[a * STRIP + v]
            if lower != NULL:
                for b in range(a):
                    entry -= lower[(a * k + b) * STRIP + v] * coefficients[b * STRIP + v]
                pivot = lower[(a * k + a) * STRIP + v]
            entry *= pivot
            estimable = less(splat(0), pivot)
            coefficients[a * STRIP + v], counted = entry, where(estimable, splat(1), splat(0))
            out[RESIDUAL_DF * STRIP + v] -= counted
            if a >= k - model.n_tested:
                out[TESTED_RANK * STRIP + v] += counted
                out[TESTED_SQUARES * STRIP + v] += entry * entry
        for a in range(k - 1 if lower != NULL else -1, -1, -1):
            entry = coefficients[a * STRIP + v]
            for b in range(a + 1, k):
                entry -= lower[(b * k + a) * STRIP + v] * coefficients[b * STRIP + v]
            coefficients[a * STRIP + v] = entry * lower[(a * k + a) * STRIP + v]
        out[ESTIMATE * STRIP + v] = coefficients[(k - 1) * STRIP + v]
        out[UNSCALED_ERROR * STRIP + v] = pivot


def fit_features(
    Matrix X,
    const Py_ssize_t[::1] members,
    const Py_ssize_t[::1] bounds,
    const double[:, ::1] basis,
    Py_ssize_t n_tested,
    double[:, ::1] out,
):
    """Fill `out`, of shape (N_OUTPUTS, n_features). Returns whether X holds an infinity.

    members, bounds : the samples in order of block; one bound alone means no intercept
    basis : (n_samples, k), in the order of `members`, orthonormal and centred within blocks
    """
    cdef Py_ssize_t n = X.n_samples, k = basis.shape[1], tile, width, row, i, a, v
    cdef Model model = Model(&basis[0, 0], &bounds[0], n, k, n_tested, bounds.shape[0] - 1)
    cdef vec* x = <vec*>allocate((3 * n + k * (k + 1)) * WIDTH)
    cdef vec* present = x + n * STRIP
    cdef vec* work = present + n * STRIP
    cdef vec* coefficients = work + n * STRIP
    cdef vec* lower = coefficients + k * STRIP
    cdef vec results[<int>N_OUTPUTS * STRIP]
    cdef vec origin[STRIP]
    cdef vec residual[STRIP]
    cdef ivec complete[STRIP]
    cdef int found, ever_found = 0
    with nogil:
        for tile in range(ceil_div(X.n_features, WIDTH)):
            width = min(<Py_ssize_t>WIDTH, X.n_features - tile * WIDTH)
            X.read(picked(&members[0], n), span(tile * WIDTH, width), <double*>x, WIDTH)
            memset(results, 0, sizeof(results))
            found = rescale_tile(x, n, STRIP, model.n_blocks > 0, origin, results + UNIT * STRIP)
            ever_found |= found
            for i in range(n):
                for v in range(STRIP):
                    present[i * STRIP + v] = if_present(x[i * STRIP + v], splat(1))
                    x[i * STRIP + v] = if_present(x[i * STRIP + v], x[i * STRIP + v])
            add_squares(present, n, results + RESIDUAL_DF * STRIP)
            for v in range(STRIP):
                complete[v] = less(splat(n - 1), results[<int>RESIDUAL_DF * STRIP + v])
            centre_blocks(model, x, present, results + RESIDUAL_DF * STRIP, NULL)
            add_squares(x, n, results + TOTAL_SQUARES * STRIP)
            for a in range(k):
                times_basis(model, x, a, coefficients + a * STRIP)
            if found:
                factor_gram(model, present, complete, work, lower)
            solve(model, lower if found else NULL, coefficients, results)
            for i in range(n):
                for v in range(STRIP):
                    residual[v] = x[i * STRIP + v]
                for a in range(k):
                    for v in range(STRIP):
                        residual[v] -= coefficients[a * STRIP + v] * basis[i, a]
                for v in range(STRIP):
                    x[i * STRIP + v] = residual[v] * present[i * STRIP + v]
            if found:
                centre_blocks(model, x, present, NULL, complete)
            add_squares(x, n, results + RESIDUAL_SQUARES * STRIP)
            for row in range(<int>N_OUTPUTS):
                for v in range(ceil_div(width, LANES)):
                    store_some(
                        &out[row, tile * WIDTH + v * LANES], results[row * STRIP + v],
                        width - v * LANES,
                    )
    release(x)
    return ever_found & HAS_INFINITE != 0
