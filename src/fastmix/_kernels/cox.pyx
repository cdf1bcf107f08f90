"""Cox models by Newton's method, with a different last covariate in each lane.

Samples come by stratum, latest first, so a risk set is a running sum. A sample whose last
covariate is missing has no weight in that lane.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int8_t
from libc.string cimport memset

from fastmix._kernels.matrix cimport Matrix, picked, span
from fastmix._kernels.moments cimport HAS_INFINITE, if_present, rescale_tile
from fastmix._kernels.simd cimport (
    LANES, allocate, ceil_div, ivec, lane, lanes_at_least, less, release, round_up, splat,
    store_some, vabs, vec, vexp, vlog, vmax, vmin, vsqrt, where,
)


cpdef enum:  # flags of a sample
    EVENT = 1
    ENDS_TIES = 2
    STARTS_STRATUM = 4


cpdef enum:  # rows of the summary
    SCALE  # of the last covariate; coefficients are for it divided by this
    VARIANCE  # of the last coefficient; 0 if it is aliased
    NULL_LOG_LIKELIHOOD
    LOG_LIKELIHOOD
    SCORE_STATISTIC
    NULL_SCORE  # the last coefficient's score over its standard deviation
    N_EVENTS
    N_SUMMARIES


cdef enum:
    MOST_STEPS = 60

cdef double ALIASED = 1e-12  # information for each sample that is no more than rounding
cdef double MOST_RISK = 300  # a log hazard ratio past which a coefficient is on its way to infinity


cdef struct Model:
    Py_ssize_t n, size  # samples, and coefficients
    bint efron
    const int8_t* flags
    const double* shared  # (n, size - 1)
    # Each n.
    vec* own  # 0 where missing
    vec* present
    vec* risk
    vec* hazard  # at the end of each run of ties: its step in the cumulative hazard
    vec* spared  # and the part of that step which, by Efron's rule, its deaths escape
    # Each `size`, or `size` squared for a lower triangle.
    vec* x
    vec* first
    vec* tied_first
    vec* gradient
    vec* factor
    vec* information
    # A lone model's products have its covariates in the lanes: a row of x, and then the triangle.
    double* packed


cdef inline void load_sample(Model* m, Py_ssize_t i, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(size - 1):
        m.x[a] = splat(m.shared[i * (size - 1) + a])
    m.x[size - 1] = m.own[i]


cdef inline void add_square(Model* m, vec weight, Py_ssize_t size) noexcept nogil:
    """information += weight x x'"""
    cdef Py_ssize_t a, b, stride = round_up(size, LANES)
    cdef vec weighted
    if size > 1 and m.packed != NULL:
        for a in range(size):
            m.packed[a] = lane(m.x[a], 0)
        for a in range(size):
            weighted = splat(lane(weight, 0) * m.packed[a])
            for b in range(a // LANES + 1):
                (<vec*>(m.packed + (a + 1) * stride))[b] += weighted * (<vec*>m.packed)[b]
        return
    for a in range(size):
        weighted = weight * m.x[a]
        for b in range(a + 1):
            m.information[a * size + b] += weighted * m.x[b]


cdef inline void add_exposures(Model* m, Py_ssize_t size) noexcept nogil:
    """The risk sets' second moments, summed by sample: each has its risk times its hazard."""
    cdef vec cumulative = splat(0), spared = splat(0), hazard
    cdef Py_ssize_t i, a, b, stride = round_up(size, LANES)
    for i in range(m.n - 1, -1, -1):
        if m.flags[i] & ENDS_TIES:
            cumulative, spared = cumulative + m.hazard[i], m.spared[i]
        hazard = cumulative - spared if m.flags[i] & EVENT else cumulative
        load_sample(m, i, size)
        add_square(m, m.risk[i] * hazard, size)
        if m.flags[i] & STARTS_STRATUM:
            cumulative = splat(0)
    if size > 1 and m.packed != NULL:
        for a in range(size):
            for b in range(a + 1):
                m.information[a * size + b] = splat(m.packed[(a + 1) * stride + b])
        memset(m.packed, 0, (size + 1) * stride * sizeof(double))


cdef inline vec sweep(Model* m, const vec* beta, Py_ssize_t size, bint at_zero) noexcept nogil:
    """The log partial likelihood, with its gradient and information; -inf past MOST_RISK."""
    cdef vec total = splat(0), zeroth = splat(0), tied = splat(0), deaths = splat(0)
    cdef vec largest = splat(0), eta, risk, share, per_mass, counts
    cdef Py_ssize_t i, a, r, n_tied = 0
    cdef bint efron
    memset(m.gradient, 0, size * sizeof(vec))
    memset(m.information, 0, size * size * sizeof(vec))
    for i in range(m.n):
        if m.flags[i] & STARTS_STRATUM:
            zeroth = splat(0)
            memset(m.first, 0, size * sizeof(vec))
        load_sample(m, i, size)
        eta = splat(0)
        for a in range(size):
            eta += m.x[a] * beta[a]
        largest = vmax(largest, vabs(eta))
        risk = m.present[i] if at_zero else vexp(vmin(eta, splat(MOST_RISK))) * m.present[i]
        m.risk[i], m.hazard[i], m.spared[i], zeroth = risk, splat(0), splat(0), zeroth + risk
        for a in range(size):
            m.first[a] += risk * m.x[a]
        if m.flags[i] & EVENT:
            total, deaths = total + eta * m.present[i], deaths + m.present[i]
            tied, n_tied = tied + risk, n_tied + 1
            for a in range(size):
                m.gradient[a] += m.x[a] * m.present[i]
                m.tied_first[a] = risk * m.x[a] + (m.tied_first[a] if n_tied > 1 else splat(0))
        if not (n_tied and m.flags[i] & ENDS_TIES):
            continue
        # Efron's rule takes r / deaths of the tied deaths out of the risk set for death r.
        efron = m.efron and n_tied > 1
        for r in range(n_tied if efron else 1):
            counts = vmin(vmax(deaths - <double>r, splat(0)), splat(1)) if efron else deaths
            share = splat(r) / vmax(deaths, splat(1)) * counts if efron else splat(0)
            per_mass = splat(1) / vmax(zeroth - share * tied, splat(1e-200))
            total += counts * vlog(per_mass)
            m.hazard[i] += counts * per_mass
            m.spared[i] += counts * per_mass * share
            for a in range(size):
                m.x[a] = (m.first[a] - share * m.tied_first[a]) * per_mass  # the risk set's mean
                m.gradient[a] -= counts * m.x[a]
            add_square(m, -counts, size)
        tied, deaths, n_tied = splat(0), splat(0), 0
    add_exposures(m, size)
    return where(less(largest, splat(MOST_RISK)), total, splat(-INFINITY))


cdef vec evaluate(Model* m, const vec* beta) noexcept nogil:
    if m.size > 1:
        return sweep(m, beta, m.size, False)
    if lanes_at_least(vabs(beta[0]), splat(1e-300)):
        return sweep(m, beta, 1, False)
    return sweep(m, beta, 1, True)


cdef vec newton_step(Model* m, Py_ssize_t n_free, double floor, vec* step) noexcept nogil:
    """For the first `n_free` coefficients. Returns gradient' step, twice the expected gain.

    Leaves the Cholesky factor, with reciprocals on its diagonal, in `factor`.
    """
    cdef Py_ssize_t size = m.size, a, b, c
    cdef vec* lower = m.factor
    cdef vec entry, decrement = splat(0)
    memset(step, 0, size * sizeof(vec))
    for a in range(n_free):
        step[a] = m.gradient[a]
        for b in range(a + 1):
            entry = m.information[a * size + b]
            for c in range(b):
                entry -= lower[a * size + c] * lower[b * size + c]
            if b < a:
                lower[a * size + b] = entry * lower[b * size + b]
                step[a] -= lower[a * size + b] * step[b]
            else:
                lower[a * size + a] = where(
                    less(splat(floor), entry), splat(1) / vsqrt(entry), splat(0)
                )
        step[a] *= lower[a * size + a]
        decrement += step[a] * step[a]
    for a in range(n_free - 1, -1, -1):
        for b in range(a + 1, n_free):
            step[a] -= lower[b * size + a] * step[b]
        step[a] *= lower[a * size + a]
    return decrement


cdef vec maximise(
    Model* m, Py_ssize_t n_free, vec reached, const vec* estimable, vec* beta, vec* step, vec* trial
) noexcept nogil:
    """From a point just evaluated. Ends with it evaluated again, and `step` the last step wanted.

    That step is tiny at a maximum, and stays large for a coefficient that is heading for infinity.
    """
    cdef vec decrement = newton_step(m, n_free, ALIASED * m.n, step), length = splat(1), value, last
    cdef vec live = where(less(splat(1e-17), decrement), splat(1), splat(0))
    cdef ivec gained
    cdef Py_ssize_t a, _
    cdef bint is_current = True
    for _ in range(MOST_STEPS):
        if not lanes_at_least(live, splat(1)):
            break
        for a in range(m.size):
            trial[a] = beta[a] + step[a] * (length * live * estimable[a])
        value = evaluate(m, trial)
        gained = less(reached - vabs(reached) * 1e-13 - 1e-13, value) & less(splat(0), live)
        is_current = not lanes_at_least(where(gained, splat(0), live), splat(1))
        for a in range(m.size):
            beta[a] = where(gained, trial[a], beta[a])
        reached, last = where(gained, value, reached), decrement
        decrement = where(gained, newton_step(m, n_free, 1e-14, trial), decrement)
        for a in range(m.size):
            step[a] = where(gained & less(splat(0), decrement), trial[a], step[a])
        length = where(gained, splat(1), length * 0.25)
        live = where(
            (gained & (less(last, splat(1e-9)) | less(decrement, splat(1e-17))))
            | less(length, splat(1e-4)), splat(0), live,
        )
    if not is_current:
        evaluate(m, beta)
    return reached


cdef void standardise(Model* m, vec* scale) noexcept nogil:
    cdef vec count = splat(0), mean = splat(0), squares = splat(0)
    cdef Py_ssize_t i
    for i in range(m.n):
        m.present[i], m.own[i] = if_present(m.own[i], splat(1)), if_present(m.own[i], m.own[i])
        count, mean = count + m.present[i], mean + m.own[i]
    count = vmax(count, splat(1))
    mean /= count
    for i in range(m.n):
        m.own[i] = (m.own[i] - mean) * m.present[i]
        squares += m.own[i] * m.own[i]
    squares = vsqrt(squares / count)
    scale[0] *= squares
    squares = splat(1) / vmax(squares, splat(1e-100))
    for i in range(m.n):
        m.own[i] *= squares


def fit(
    Matrix X,
    const Py_ssize_t[::1] order,
    const int8_t[::1] flags,
    const double[:, ::1] shared,
    const double[::1] start,
    Py_ssize_t n_tested,
    bint efron,
    bint scores_only,
    double[:, ::1] summary,
    double[:, :, ::1] coefficients,
    double[:, ::1] information=None,
):
    """For each feature, a model of the shared covariates and that feature. True if X has infinity.

    shared : (n_samples, k), standardised and in `order`
    start : (k + 1,), with zeros for the last `n_tested`, which the null model leaves out
    summary : (N_SUMMARIES, n_features), written
    coefficients : (2, k + 1, n_features), written: the estimates, and the last steps wanted
    information : (k + 1, k + 1), written below the diagonal. X then has one feature.
    """
    cdef Py_ssize_t n = X.n_samples, size = start.shape[0], tile, first, width, a, b
    cdef vec* block = <vec*>allocate((5 * n + 10 * size + 3 * size * size) * LANES)
    cdef vec* at = block + 5 * n
    cdef vec* square = at + 8 * size
    cdef Model m = Model(
        n, size, efron, &flags[0], NULL,
        block, block + n, block + 2 * n, block + 3 * n, block + 4 * n,
        at, at + size, at + 2 * size, at + 3 * size, square, square + size * size, NULL,
    )
    if size > 1:
        m.shared = &shared[0, 0]
        if information is not None:
            m.packed = <double*>(square + 2 * size * size)
    cdef vec* beta = at + 4 * size
    cdef vec* step = at + 5 * size
    cdef vec* trial = at + 6 * size
    cdef vec* estimable = at + 7 * size
    cdef vec out[<int>N_SUMMARIES]
    cdef vec origin, reached, last_pivot
    cdef int found = 0
    with nogil:
        for tile in range(ceil_div(X.n_features, LANES)):
            first = tile * LANES
            width = min(<Py_ssize_t>LANES, X.n_features - first)
            memset(m.own, 0, n * sizeof(vec) * (width < LANES))
            X.read(picked(&order[0], n), span(first, width), <double*>m.own, LANES)
            found |= rescale_tile(m.own, n, 1, True, &origin, &out[<int>SCALE])
            if found & HAS_INFINITE:
                break
            standardise(&m, &out[<int>SCALE])
            out[<int>N_EVENTS] = splat(0)
            for a in range(n):
                out[<int>N_EVENTS] += m.present[a] * <double>(flags[a] & EVENT)
            for a in range(size):
                beta[a], estimable[a] = splat(start[a]), splat(1)
            reached = evaluate(&m, beta)
            reached = maximise(&m, size - n_tested, reached, estimable, beta, step, trial)
            out[<int>NULL_LOG_LIKELIHOOD] = reached
            out[<int>SCORE_STATISTIC] = newton_step(&m, size, ALIASED * n, step)
            last_pivot = m.factor[size * size - 1]
            out[<int>NULL_SCORE] = step[size - 1] / vmax(last_pivot, splat(1e-300))
            if not scores_only:
                for a in range(size):
                    estimable[a] = where(less(splat(0), m.factor[a * size + a]), splat(1), splat(0))
                reached = maximise(&m, size, reached, estimable, beta, step, trial)
                newton_step(&m, size, 1e-300, trial)
                last_pivot = m.factor[size * size - 1]
                last_pivot = where(less(splat(0), last_pivot), last_pivot, splat(1e100))
                last_pivot *= estimable[size - 1]
            out[<int>LOG_LIKELIHOOD], out[<int>VARIANCE] = reached, last_pivot * last_pivot
            for a in range(<int>N_SUMMARIES):
                store_some(&summary[a, first], out[a], width)
            for a in range(size):
                store_some(&coefficients[0, a, first], beta[a], width)
                store_some(&coefficients[1, a, first], step[a], width)
    for a in range(0 if information is None else size):
        for b in range(a + 1):
            information[a, b] = lane(m.information[a * size + b], 0)
    release(block)
    return found & HAS_INFINITE != 0
