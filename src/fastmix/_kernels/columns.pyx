"""One-dimensional normal or t mixtures, with a different feature and start in each lane.

A lane that converges is refilled at once, so slow fits hold up no others. A component is four
numbers: its weight, mean, log variance and 1 / df.
"""

from libc.math cimport INFINITY, M_PI, log, sqrt
from libc.stdint cimport int8_t

from fastmix._kernels.moments cimport if_present
from fastmix._kernels.pace cimport Pace, fresh_pace, is_settled, note_leap, remaining_gain, rounding
from fastmix._kernels.simd cimport (
    LANES, allocate, ceil_div, lane, release, splat, vec, vexp, vlog, vmax, vmin,
)
from fastmix._kernels.tails cimport FIXED, SHARED, Freedom, scoring_step, t_log_norm, within_bounds


cpdef enum Outcome:
    CONVERGED
    UNCONVERGED
    COLLAPSED


cdef enum:
    WEIGHT
    MEAN
    LOG_VARIANCE
    INVERSE_DF
    N_NUMBERS

cdef enum:
    RUN = 16  # samples whose densities are multiplied before a logarithm is taken


cdef struct Model:
    Py_ssize_t n, g
    bint is_t, tied
    int freedom
    double floor  # of the log variance


cdef struct Component:
    # Constants of one step, one sample's terms, and sums over samples.
    vec mean, precision, norm, df, per_df
    vec score, residual, ratio, log_term
    vec mass, weighted_mass, first, second, logs


cdef struct Lane:
    Py_ssize_t job, n_cycles
    double n_present, length
    Pace pace


cdef inline vec sweep(
    const vec* x, Py_ssize_t n, Py_ssize_t g, bint is_t, Component* parts
) noexcept nogil:
    cdef vec log_likelihood = splat(0), product, value, present, peak, mass, share
    cdef Py_ssize_t run, i, k
    cdef Component* part
    for run in range(ceil_div(n, RUN)):
        product = splat(1)
        for i in range(run * RUN, min(n, (run + 1) * RUN)):
            value, present = if_present(x[i], x[i]), if_present(x[i], splat(1))
            peak, mass = splat(-INFINITY), splat(0)
            for k in range(g):
                part = parts + k
                part.residual = value - part.mean
                part.ratio = part.residual * part.residual * part.precision
                if is_t:
                    part.ratio = part.ratio * part.per_df + 1.0
                    part.log_term = vlog(part.ratio)
                    part.score = part.norm - (part.df * 0.5 + 0.5) * part.log_term
                else:
                    part.score = part.norm - part.ratio * 0.5
                peak = vmax(peak, part.score)
            for k in range(g):
                parts[k].score = vexp(parts[k].score - peak) if g > 1 else splat(1)
                mass += parts[k].score
            log_likelihood += peak * present
            product *= (mass - 1.0) * present + 1.0
            mass = present / mass
            for k in range(g):
                part = parts + k
                share = part.score * mass
                part.mass += share
                if is_t:
                    part.logs += share * part.log_term
                    share = share * (part.per_df + 1.0) / part.ratio
                part.weighted_mass += share
                part.first += share * part.residual
                part.second += share * part.residual * part.residual
        log_likelihood += vlog(product)
    return log_likelihood


cdef vec step(
    Model model, const vec* x, const vec* current, vec boldness, Component* parts, vec* updated
) noexcept nogil:
    """The log-likelihood of `current`, and one EM step."""
    cdef Py_ssize_t g = model.g, k
    cdef Component* part
    cdef const vec* numbers
    cdef vec log_likelihood, log_variance, shift
    cdef vec size = splat(0), squares = splat(0), weights = splat(0), logs = splat(0)
    for k in range(g):
        part, numbers = parts + k, current + k * N_NUMBERS
        log_variance = vmin(vmax(numbers[<int>LOG_VARIANCE], splat(model.floor)), splat(50))
        part.mean, part.precision = numbers[<int>MEAN], vexp(-log_variance)
        part.norm = vlog(vmax(numbers[<int>WEIGHT], splat(1e-300))) - log_variance * 0.5
        part.per_df = numbers[<int>INVERSE_DF]
        if model.is_t:
            part.per_df = part.per_df if model.freedom == FIXED else within_bounds(part.per_df)
            part.df = splat(1) / part.per_df
            part.norm += t_log_norm(part.df, 1)
        else:
            part.norm -= log(2 * M_PI) / 2
        part.mass = part.weighted_mass = part.first = part.second = part.logs = splat(0)
    if not model.is_t:
        log_likelihood = sweep(x, model.n, g, False, parts)
    elif g == 1:
        log_likelihood = sweep(x, model.n, 1, True, parts)
    elif g == 2:
        log_likelihood = sweep(x, model.n, 2, True, parts)
    else:
        log_likelihood = sweep(x, model.n, g, True, parts)

    for k in range(g):
        part = parts + k
        part.mass = vmax(part.mass, splat(1e-200))
        shift = part.first / vmax(part.weighted_mass, splat(1e-200))
        updated[k * N_NUMBERS + MEAN] = part.mean + shift
        part.second -= shift * part.first
        size, squares = size + part.mass, squares + part.second
        weights, logs = weights + part.weighted_mass, logs + part.logs
    for k in range(g):
        part = parts + k
        updated[k * N_NUMBERS + WEIGHT] = part.mass / size
        log_variance = vlog(
            vmax(squares / size if model.tied else part.second / part.mass, splat(1e-300))
        )
        updated[k * N_NUMBERS + LOG_VARIANCE] = vmax(log_variance, splat(model.floor))
        if model.is_t and model.freedom == SHARED:
            part.per_df = scoring_step(part.df, 1, weights / size, logs / size, boldness)
        elif model.is_t and model.freedom != FIXED:
            part.per_df = scoring_step(
                part.df, 1, part.weighted_mass / part.mass, part.logs / part.mass, boldness
            )
        updated[k * N_NUMBERS + INVERSE_DF] = part.per_df
    return log_likelihood


cdef inline bint has_collapsed(Model model, const double* numbers) noexcept nogil:
    """`numbers` points at one lane."""
    cdef Py_ssize_t k
    cdef bint collapsed = False
    for k in range(model.g):
        collapsed |= not numbers[(k * N_NUMBERS + LOG_VARIANCE) * LANES] > model.floor
        collapsed |= not numbers[(k * N_NUMBERS + WEIGHT) * LANES] > 1e-15
    return collapsed


cdef inline void copy_lane(
    double* target, Py_ssize_t target_step, const double* source, Py_ssize_t source_step,
    Py_ssize_t size,
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        target[i * target_step] = source[i * source_step]


def fit_starts(
    const double[:, ::1] columns,
    const double[::1] n_present,
    double[:, ::1] parameters,
    bint is_t,
    Freedom freedom,
    bint tied,
    double least_variance,
    double tolerance,
    Py_ssize_t most_cycles,
    double[::1] log_likelihoods,
    int8_t[::1] outcomes,
):
    """Run extrapolated EM from every start, as `Ascent` would.

    columns : (n_features, n_samples), standardised, with NaN for a missing value
    parameters : (n_features * n_starts, 4 g), the starts of each feature in turn; overwritten
    """
    cdef Py_ssize_t n_jobs = parameters.shape[0], size = parameters.shape[1], n = columns.shape[1]
    cdef Py_ssize_t n_starts = n_jobs // columns.shape[0], next_job = 0, n_busy = 0, j, i
    cdef Model model = Model(n, size // N_NUMBERS, is_t, tied, <int>freedom, log(least_variance))
    cdef vec* x = <vec*>allocate((n + 5 * size) * LANES + model.g * sizeof(Component) // 8)
    cdef vec* start = x + n
    cdef vec* once = start + size
    cdef vec* twice = once + size
    cdef vec* leap = twice + size
    cdef vec* landed = leap + size
    cdef Component* parts = <Component*>(landed + size)
    cdef Lane lanes[LANES]
    cdef Lane* state
    cdef vec boldness = splat(1), lengths = splat(1), before, after, leapt, first, second, r, v
    cdef double gain, wanted, remaining
    cdef bint succeeded
    cdef int outcomes_now[LANES]
    for j in range(LANES):
        lanes[j].job = -1
    with nogil:
        while True:
            for j in range(LANES):
                if lanes[j].job < 0 and next_job < n_jobs:
                    lanes[j].job, lanes[j].n_cycles, lanes[j].pace = next_job, 0, fresh_pace()
                    lanes[j].n_present = n_present[next_job // n_starts]
                    copy_lane(<double*>x + j, LANES, &columns[next_job // n_starts, 0], 1, n)
                    copy_lane(<double*>start + j, LANES, &parameters[next_job, 0], 1, size)
                    (<double*>&boldness)[j] = 1
                    next_job, n_busy = next_job + 1, n_busy + 1
            if n_busy == 0:
                break
            before = step(model, x, start, boldness, parts, once)
            after = step(model, x, once, boldness, parts, twice)
            first = second = splat(1e-300)
            for i in range(size):
                r = once[i] - start[i]
                v = twice[i] - once[i] - r
                first, second = first + r * r, second + v * v
            for j in range(LANES):
                state, outcomes_now[j] = lanes + j, -1
                if state.job < 0:
                    continue
                gain, wanted = lane(after - before, j), min(sqrt(lane(first / second, j)), 1e6)
                remaining = remaining_gain(&state.pace, wanted, gain, lane(after, j))
                state.n_cycles += 1
                state.length = (<double*>&lengths)[j] = max(1, min(wanted, state.pace.longest))
                if has_collapsed(model, <double*>once + j):
                    outcomes_now[j] = COLLAPSED
                elif state.n_cycles > most_cycles:
                    outcomes_now[j] = UNCONVERGED
                elif is_settled(&state.pace, remaining, tolerance):
                    outcomes_now[j] = CONVERGED
            for i in range(size):
                r = once[i] - start[i]
                leap[i] = start[i] + (r * 2.0 + (twice[i] - once[i] - r) * lengths) * lengths
            leapt = step(model, x, leap, boldness, parts, landed)

            for j in range(LANES):
                state = lanes + j
                if state.job < 0:
                    continue
                if outcomes_now[j] >= 0:
                    copy_lane(&parameters[state.job, 0], 1, <double*>once + j, LANES, size)
                    log_likelihoods[state.job] = lane(after, j)
                    outcomes[state.job] = outcomes_now[j]
                    state.job, n_busy = -1, n_busy - 1
                elif lane(before - after, j) > 100 * rounding(lane(after, j), state.n_present):
                    (<double*>&boldness)[j] /= 4  # the step in df overshot, so take it again
                    state.pace.n_quiet = 0
                else:
                    succeeded = lane(leapt, j) >= lane(after, j)
                    succeeded &= not has_collapsed(model, <double*>leap + j)
                    note_leap(&state.pace, state.length, succeeded)
                    copy_lane(
                        <double*>start + j, LANES, <double*>(landed if succeeded else twice) + j,
                        LANES, size,
                    )
    release(x)
