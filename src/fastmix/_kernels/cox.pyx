"""Cox models by Newton's method, with a different last covariate in each lane.

Samples come by stratum, latest first, so a risk set is a running sum. A sample whose last
covariate is missing has no weight in that lane.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int8_t
from libc.string cimport memcpy, memset

from fastmix._kernels.matrix cimport Matrix, picked, span
from fastmix._kernels.moments cimport HAS_INFINITE, if_present, rescale_tile
from fastmix._kernels.simd cimport (
    LANES, allocate, ceil_div, ivec, lane, lanes_at_least, less, release, splat,
    store_some, total, vabs, vec, vexp, vlog, vmax, vmin, vsqrt, where,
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
    # A lone model has its covariates in the lanes instead, so that x is `width` vectors. These
    # are its n rows of x, and room for its coefficients.
    vec* rows
    vec* coefficients


cdef struct Layout:
    Py_ssize_t size, width
    bint is_lone


cdef inline const vec* sample(Model* m, Py_ssize_t i, Layout layout) noexcept nogil:
    cdef Py_ssize_t a, last = layout.size - 1
    if layout.is_lone:
        return m.rows + i * layout.width
    for a in range(last):
        m.x[a] = splat(m.shared[i * last + a])
    m.x[last] = m.own[i]
    return m.x


cdef inline void add_square(Model* m, const vec* x, vec weight, Layout layout) noexcept nogil:
    """information += weight x x'"""
    cdef Py_ssize_t a, b
    cdef vec weighted
    for a in range(layout.size):
        weighted = weight * (splat((<const double*>x)[a]) if layout.is_lone else x[a])
        for b in range((a // LANES if layout.is_lone else a) + 1):
            m.information[a * layout.width + b] += weighted * x[b]


cdef inline void add_exposures(Model* m, Layout layout) noexcept nogil:
    """The risk sets' second moments, summed by sample: each has its risk times its hazard."""
    cdef vec cumulative = splat(0), spared = splat(0), hazard
    cdef Py_ssize_t i
    for i in range(m.n - 1, -1, -1):
        if m.flags[i] & ENDS_TIES:
            cumulative, spared = cumulative + m.hazard[i], m.spared[i]
        hazard = cumulative - spared if m.flags[i] & EVENT else cumulative
        add_square(m, sample(m, i, layout), m.risk[i] * hazard, layout)
        if m.flags[i] & STARTS_STRATUM:
            cumulative = splat(0)


cdef inline vec set_risks(Model* m, const vec* beta, Layout layout, bint at_zero) noexcept nogil:
    """Returns the events' total log hazard ratio; -inf if any sample's is past MOST_RISK."""
    cdef vec events = splat(0), largest = splat(0), eta
    cdef Py_ssize_t i, a
    cdef const vec* x
    for i in range(m.n):
        x, eta = sample(m, i, layout), splat(0)
        for a in range(layout.width):
            eta += x[a] * beta[a]
        eta = splat(total(eta)) if layout.is_lone else eta
        largest = vmax(largest, vabs(eta))
        m.risk[i] = m.present[i] if at_zero else vexp(vmin(eta, splat(MOST_RISK))) * m.present[i]
        events += eta * m.present[i] * <double>(m.flags[i] & EVENT)
    return where(less(largest, splat(MOST_RISK)), events, splat(-INFINITY))


cdef inline vec sweep(Model* m, const vec* beta, Layout layout, bint at_zero) noexcept nogil:
    """The log partial likelihood, with its gradient and information."""
    cdef vec reached = set_risks(m, beta, layout, at_zero)
    cdef vec zeroth = splat(0), tied = splat(0), deaths = splat(0), risk, share, per_mass, counts
    cdef Py_ssize_t i, a, r, n_tied = 0, width = layout.width
    cdef const vec* x
    cdef bint efron
    memset(m.gradient, 0, width * sizeof(vec))
    memset(m.information, 0, layout.size * width * sizeof(vec))
    for i in range(m.n):
        if m.flags[i] & STARTS_STRATUM:
            zeroth = splat(0)
            memset(m.first, 0, width * sizeof(vec))
        x, risk = sample(m, i, layout), m.risk[i]
        m.hazard[i], m.spared[i], zeroth = splat(0), splat(0), zeroth + risk
        for a in range(width):
            m.first[a] += risk * x[a]
        if m.flags[i] & EVENT:
            deaths, tied, n_tied = deaths + m.present[i], tied + risk, n_tied + 1
            for a in range(width):
                m.gradient[a] += x[a] * m.present[i]
                m.tied_first[a] = risk * x[a] + (m.tied_first[a] if n_tied > 1 else splat(0))
        if not (n_tied and m.flags[i] & ENDS_TIES):
            continue
        # Efron's rule takes r / deaths of the tied deaths out of the risk set for death r.
        efron = m.efron and n_tied > 1
        for r in range(n_tied if efron else 1):
            counts = vmin(vmax(deaths - <double>r, splat(0)), splat(1)) if efron else deaths
            share = splat(r) / vmax(deaths, splat(1)) * counts if efron else splat(0)
            per_mass = splat(1) / vmax(zeroth - share * tied, splat(1e-200))
            reached += counts * vlog(per_mass)
            m.hazard[i] += counts * per_mass
            m.spared[i] += counts * per_mass * share
            for a in range(width):
                m.x[a] = (m.first[a] - share * m.tied_first[a]) * per_mass  # the risk set's mean
                m.gradient[a] -= counts * m.x[a]
            add_square(m, m.x, -counts, layout)
        tied, deaths, n_tied = splat(0), splat(0), 0
    add_exposures(m, layout)
    return reached


cdef void make_lone(Model* m) noexcept nogil:
    """Fill `rows`, and give every lane the first one's samples."""
    cdef Py_ssize_t i, last = m.size - 1, width = ceil_div(m.size, LANES)
    for i in range(m.n):
        memcpy(m.rows + i * width, m.shared + i * last, last * sizeof(double))
        (<double*>(m.rows + i * width))[last] = lane(m.own[i], 0)
        m.present[i] = splat(lane(m.present[i], 0))


cdef vec sweep_lone(Model* m, const vec* beta) noexcept nogil:
    cdef Py_ssize_t size = m.size, width = ceil_div(size, LANES), a, b
    for a in range(size):
        (<double*>m.coefficients)[a] = lane(beta[a], 0)
    cdef vec reached = sweep(m, m.coefficients, Layout(size, width, True), False)
    # Each number goes back to a vector of its own; from the end, since that is done in place.
    for a in range(size - 1, -1, -1):
        m.gradient[a] = splat((<double*>m.gradient)[a])
        for b in range(a, -1, -1):
            m.information[a * size + b] = splat((<double*>(m.information + a * width))[b])
    return reached


cdef vec evaluate(Model* m, const vec* beta) noexcept nogil:
    if m.rows != NULL:
        return sweep_lone(m, beta)
    if m.size > 1:
        return sweep(m, beta, Layout(m.size, m.size, False), False)
    if lanes_at_least(vabs(beta[0]), splat(1e-300)):
        return sweep(m, beta, Layout(1, 1, False), False)
    return sweep(m, beta, Layout(1, 1, False), True)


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
    cdef bint is_lone = size > 1 and information is not None
    cdef Py_ssize_t n_packed = is_lone * (n + 1) * ceil_div(size, LANES)
    cdef vec* block = <vec*>allocate((5 * n + 8 * size + 2 * size * size + n_packed) * LANES)
    cdef vec* at = block + 5 * n
    cdef vec* square = at + 8 * size
    cdef Model m = Model(
        n, size, efron, &flags[0], NULL,
        block, block + n, block + 2 * n, block + 3 * n, block + 4 * n,
        at, at + size, at + 2 * size, at + 3 * size, square, square + size * size, NULL, NULL,
    )
    if size > 1:
        m.shared = &shared[0, 0]
    if is_lone:
        m.coefficients = square + 2 * size * size
        m.rows = m.coefficients + ceil_div(size, LANES)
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
            if is_lone:
                make_lone(&m)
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
