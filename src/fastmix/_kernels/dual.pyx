"""The dual of a support vector machine, on a Gram matrix K.

In signed variables beta = y alpha, it maximises y' beta - beta' K beta / 2 within bounds and with
sum(beta) fixed. Pairwise steps (Fan, Chen and Lin 2005) find which variables are free, and Newton
steps on those finish the job: pairwise steps alone take millions of turns on unscaled data.
"""

from libc.math cimport INFINITY, fabs, hypot
from libc.string cimport memcpy, memset

from fastmix._kernels.blocks cimport eliminate
from fastmix._kernels.matrix cimport Matrix, Span, picked, piece, span
from fastmix._kernels.simd cimport (
    LANES, add_scaled, allocate, ceil_div, dot, ivec, lane, less, release, round_up, splat, vec,
    vmax, vmin, where,
)

cdef enum:
    BAND = 2048  # features

cdef double MOST_WORK = 3e8  # cycles, after which the caller gets a turn


cdef struct Dual:
    Py_ssize_t n, stride
    double* gram
    double* diagonal
    double* lower
    double* upper
    double* beta
    double* gradient  # y - K beta
    double* positions  # 0, 1, 2, ...
    double largest  # of the diagonal


cdef inline Py_ssize_t best_lane(vec values, vec positions) noexcept nogil:
    cdef Py_ssize_t best = 0, j
    for j in range(1, LANES):
        if lane(values, j) > lane(values, best):
            best = j
    return <Py_ssize_t>lane(positions, best)


cdef Py_ssize_t most_rising(const Dual* dual, double* top, double* bottom) noexcept nogil:
    """Of those that can rise, the steepest. Also the least gradient of those that can fall."""
    cdef vec highest = splat(-INFINITY), lowest = splat(INFINITY), at = splat(0), beta, g, rising
    cdef Py_ssize_t v, j
    for v in range(dual.stride // LANES):
        beta, g = (<vec*>dual.beta)[v], (<vec*>dual.gradient)[v]
        rising = where(less(beta, (<vec*>dual.upper)[v]), g, splat(-INFINITY))
        at = where(less(highest, rising), (<vec*>dual.positions)[v], at)
        highest = vmax(highest, rising)
        lowest = vmin(lowest, where(less((<vec*>dual.lower)[v], beta), g, splat(INFINITY)))
    top[0], bottom[0] = -INFINITY, INFINITY
    for j in range(LANES):
        top[0], bottom[0] = max(top[0], lane(highest, j)), min(bottom[0], lane(lowest, j))
    return best_lane(highest, at)


cdef void pair_step(Dual* dual, Py_ssize_t i) noexcept nogil:
    """Raise variable i, and lower the partner that gains most with it."""
    cdef double* row = dual.gram + i * dual.stride
    cdef double flat = 1e-15 * dual.largest + 1e-300, room_i, room_j, change
    cdef vec best = splat(-1), at = splat(0), slope, gain
    cdef ivec useful
    cdef Py_ssize_t v, j
    for v in range(dual.stride // LANES):
        slope = dual.gradient[i] - (<vec*>dual.gradient)[v]
        gain = (<vec*>dual.diagonal)[v] + dual.diagonal[i] - (<vec*>row)[v] * 2.0
        useful = less((<vec*>dual.lower)[v], (<vec*>dual.beta)[v]) & less(splat(0), slope)
        gain = where(useful, slope * slope / vmax(gain, splat(flat)), splat(-1))
        at, best = where(less(best, gain), (<vec*>dual.positions)[v], at), vmax(best, gain)
    j = best_lane(best, at)
    room_i, room_j = dual.upper[i] - dual.beta[i], dual.beta[j] - dual.lower[j]
    change = max(dual.diagonal[i] + dual.diagonal[j] - 2 * row[j], flat)
    change = min((dual.gradient[i] - dual.gradient[j]) / change, room_i, room_j)
    dual.beta[i] = dual.upper[i] if change == room_i else dual.beta[i] + change
    dual.beta[j] = dual.lower[j] if change == room_j else dual.beta[j] - change
    for v in range(dual.stride // LANES):
        (<vec*>dual.gradient)[v] -= (
            (<vec*>row)[v] - (<vec*>(dual.gram + j * dual.stride))[v]
        ) * change


cdef Py_ssize_t list_free(const Dual* dual, Py_ssize_t* free) noexcept nogil:
    cdef Py_ssize_t m = 0, i
    for i in range(dual.n):
        free[m] = i
        m += (dual.lower[i] < dual.beta[i]) & (dual.beta[i] < dual.upper[i])
    return m


cdef void solve_factored(const double* root, Py_ssize_t m, double* x) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(m):
        x[a] /= root[a * m + a]
        add_scaled(x + a + 1, root + a * m + a + 1, -x[a], m - a - 1)
    for a in range(m - 1, -1, -1):
        x[a] = (x[a] - dot(root + a * m + a + 1, x + a + 1, m - a - 1)) / root[a * m + a]


cdef void pin(double* root, Py_ssize_t m, Py_ssize_t k) noexcept nogil:
    """Take variable k out of a Cholesky factor, by rotating its row into the later ones."""
    cdef double* spare = root + k * m
    cdef double* row
    cdef double size, cosine, sine
    cdef Py_ssize_t a, b
    for a in range(k + 1, m):
        row = root + a * m
        size = hypot(row[a], spare[a])
        cosine, sine = row[a] / size, spare[a] / size
        for b in range(a, m):
            row[b], spare[b] = cosine * row[b] + sine * spare[b], cosine * spare[b] - sine * row[b]
    memset(spare, 0, m * sizeof(double))
    for a in range(k):
        root[a * m + k] = 0
    spare[k] = 1


cdef double newton(Dual* dual, const Py_ssize_t* free, Py_ssize_t m, double* root) noexcept nogil:
    """Maximise over the free variables, pinning each that meets a bound. Returns the work done.

    A small ridge turns a direction of no curvature into a long step, which ends at a bound.
    """
    cdef double* step = root + m * m
    cdef double* balance = step + m
    cdef double* live = balance + m
    cdef double* effect = live + m
    cdef double work = m * m * (m / 24.0 + 4), excess, slope, curvature, length, room, scale = 0
    cdef Py_ssize_t n_live, a, b, i, blocked
    for a in range(m):
        scale = max(scale, dual.diagonal[free[a]])
    scale = scale if scale > 0 else 1
    for a in range(m):
        for b in range(a, m):
            root[a * m + b] = dual.gram[free[a] * dual.stride + free[b]] + scale
        root[a * m + a] += 1e-12 * m * scale
        live[a] = 1
    for a in range(m):
        eliminate(root, m, a)
    for n_live in range(m, 1, -1):
        work += m * (2.0 * m + dual.n / 4.0)
        for a in range(m):
            step[a], balance[a] = dual.gradient[free[a]] * live[a], live[a]
        add_scaled(step, live, -dot(step, live, m) / n_live, m)
        solve_factored(root, m, step)
        solve_factored(root, m, balance)
        add_scaled(step, balance, -dot(step, live, m) / dot(balance, live, m), m)
        add_scaled(step, live, -dot(step, live, m) / n_live, m)

        memset(effect, 0, dual.stride * sizeof(double))
        slope = curvature = 0
        for a in range(m):
            add_scaled(effect, dual.gram + free[a] * dual.stride, step[a], dual.stride)
        excess = dual.gradient[free[0]]
        for a in range(m):
            slope += step[a] * (dual.gradient[free[a]] - excess)
            curvature += step[a] * effect[free[a]]
        if not slope > 0:
            break
        length, blocked = slope / curvature if curvature > 0 else INFINITY, -1
        for a in range(m):
            i = free[a]
            room = (dual.upper[i] if step[a] > 0 else dual.lower[i]) - dual.beta[i]
            if fabs(room) < length * fabs(step[a]):
                length, blocked = room / step[a], a
        for a in range(m):
            i = free[a]
            dual.beta[i] = min(max(dual.beta[i] + length * step[a], dual.lower[i]), dual.upper[i])
        add_scaled(dual.gradient, effect, -length, dual.stride)
        if blocked < 0:
            break
        i, live[blocked] = free[blocked], 0
        dual.beta[i] = dual.upper[i] if step[blocked] > 0 else dual.lower[i]
        pin(root, m, blocked)
    return work


cdef bint optimise(
    Dual* dual, double tolerance, bint is_warm, Py_ssize_t* free, double* root
) noexcept nogil:
    cdef double turn = 1.5 * dual.n + 80, spent = 0, credit = 0, top, bottom, work, mass
    cdef Py_ssize_t i, j, m, n_turns = 0
    cdef double noise = 0
    while spent < MOST_WORK:
        i = most_rising(dual, &top, &bottom)
        if n_turns % 8 == 0:
            mass = 0
            for j in range(dual.n):
                mass += fabs(dual.beta[j])
            noise = 4e-16 * mass * dual.largest  # the gradient's own rounding
        if top - bottom < tolerance + noise:
            return True
        if n_turns % 8 == 0:
            # Newton gets as much work as the pairwise steps have had; a warm start, a free turn.
            m = list_free(dual, free)
            if m > 1 and (credit > m * m * (m / 24.0 + 4) or (is_warm and m < 64)):
                work = newton(dual, free, m, root)
                credit, spent, is_warm = credit - work, spent + work, False
                n_turns += 1
                continue
        pair_step(dual, i)
        credit, spent, n_turns = credit + turn, spent + turn, n_turns + 1
    return False


def solve(
    const double[:, ::1] gram,
    const Py_ssize_t[::1] rows,
    const double[:, ::1] limits,
    double[::1] beta,
    double tolerance,
):
    """Improve `beta`, which must be feasible. Returns the intercept and whether it converged.

    rows : the samples of `gram` that take part
    limits : (3, len(rows)): y (less what other samples contribute), and the two bounds
    beta : one entry for each sample of `gram`
    """
    cdef Py_ssize_t n = rows.shape[0], stride = round_up(n, LANES), i, j, m
    cdef double* gram_copy = allocate((n + 7) * stride + n * n + 3 * n + stride)
    cdef double* vectors = gram_copy + n * stride
    cdef Dual dual = Dual(
        n, stride, gram_copy, vectors, vectors + stride, vectors + 2 * stride, vectors + 3 * stride,
        vectors + 4 * stride, vectors + 5 * stride, 0,
    )
    cdef Py_ssize_t* free = <Py_ssize_t*>(vectors + 6 * stride)
    cdef bint converged, is_warm = False
    cdef double top, bottom, intercept = 0, hair = 0
    with nogil:
        memcpy(dual.gradient, &limits[0, 0], n * sizeof(double))
        memcpy(dual.lower, &limits[1, 0], n * sizeof(double))
        memcpy(dual.upper, &limits[2, 0], n * sizeof(double))
        for i in range(n):
            for j in range(n):
                gram_copy[i * stride + j] = gram[rows[i], rows[j]]
            dual.diagonal[i], dual.beta[i] = gram_copy[i * stride + i], beta[rows[i]]
            dual.positions[i], dual.largest = i, max(dual.largest, dual.diagonal[i])
            if dual.beta[i] != 0:
                is_warm = True
                add_scaled(dual.gradient, gram_copy + i * stride, -dual.beta[i], stride)
        converged = optimise(&dual, tolerance, is_warm, free, vectors + 7 * stride)
        for i in range(n):
            beta[rows[i]], hair = dual.beta[i], max(hair, 1e-8 * fabs(dual.beta[i]))
        for i in range(n):
            # One that rounding left just inside its bound must not set the intercept.
            if dual.upper[i] - dual.beta[i] < hair:
                dual.beta[i] = dual.upper[i]
            elif dual.beta[i] - dual.lower[i] < hair:
                dual.beta[i] = dual.lower[i]
        m = list_free(&dual, free)
        for i in range(m):
            intercept += dual.gradient[free[i]] / m
        if m == 0:
            most_rising(&dual, &top, &bottom)
            intercept = (top + bottom) / 2
    release(gram_copy)
    return intercept, converged


def add_weights(Matrix X, const double[::1] centre, const double[:, ::1] betas, double[:, ::1] out):
    """out += betas @ (X - centre), reading only the support vectors."""
    cdef double row[BAND]
    cdef Py_ssize_t part, i, k
    cdef Span band
    cdef bint is_read
    with nogil:
        for part in range(ceil_div(X.n_features, BAND)):
            band = piece(span(0, X.n_features), part, BAND)
            for i in range(X.n_samples):
                is_read = False
                for k in range(betas.shape[0]):
                    if betas[k, i] == 0:
                        continue
                    if not is_read:
                        X.read(span(i, 1), band, row, 0)
                        add_scaled(row, &centre[band.start], -1, band.size)
                        is_read = True
                    add_scaled(&out[k, band.start], row, betas[k, i], band.size)


def read_features(
    Matrix X, const Py_ssize_t[::1] columns, const double[::1] centre, double[:, ::1] out
):
    """out = (X - centre)[:, columns].T"""
    cdef Py_ssize_t n = X.n_samples, j, i
    with nogil:
        X.read_transposed(span(0, n), picked(&columns[0], columns.shape[0]), &out[0, 0], n)
        for j in range(columns.shape[0]):
            for i in range(n):
                out[j, i] -= centre[columns[j]]


def drop_weakest(
    double[:, ::1] features, Py_ssize_t[::1] names, const double[:, ::1] betas, double[:, ::1] gram
):
    """Move the feature of least squared weight to the last row, and take it out of `gram`.

    features : (n_features, n_samples); `names` is reordered with it
    betas : (n_machines, n_samples)
    """
    cdef Py_ssize_t last = features.shape[0] - 1, n = features.shape[1], weakest = 0, j, k, i
    cdef double least = INFINITY, size, weight
    with nogil:
        for j in range(last + 1):
            size = 0
            for k in range(betas.shape[0]):
                weight = dot(&features[j, 0], &betas[k, 0], n)
                size += weight * weight
            if size < least or (size == least and names[j] > names[weakest]):
                least, weakest = size, j
        names[weakest], names[last] = names[last], names[weakest]
        for i in range(n):
            features[weakest, i], features[last, i] = features[last, i], features[weakest, i]
        for i in range(n):
            add_scaled(&gram[i, 0], &features[last, 0], -features[last, i], n)
