# How far SQUAREM extrapolates, and when a run has converged.

from libc.math cimport INFINITY, fabs


cdef struct Pace:
    double longest  # step length allowed
    double slowest  # step length lately wanted, which is 1 / (1 - EM's rate)
    double cycle_start  # the log-likelihood a cycle ago
    int n_quiet


cdef inline Pace fresh_pace() noexcept nogil:
    return Pace(4, 1, -INFINITY, 0)


cdef inline bint is_settled(Pace* pace, double remaining, double tolerance) noexcept nogil:
    """Two small estimates in a row are needed: a fast mode can hide a slow one once."""
    pace.n_quiet = pace.n_quiet + 1 if remaining < tolerance else 0
    return pace.n_quiet >= 2


cdef inline double remaining_gain(
    Pace* pace, double wanted, double last_gain, double reached
) noexcept nogil:
    """Aitken's estimate, once a cycle. Leaps stir up fast modes, so the slow rate is remembered."""
    cdef double cycle_gain = fabs(reached - pace.cycle_start)
    pace.slowest, pace.cycle_start = max(wanted, 0.9 * pace.slowest), reached
    return max(fabs(last_gain) * pace.slowest, cycle_gain)


cdef inline void note_leap(Pace* pace, double length, bint succeeded) noexcept nogil:
    if not succeeded:
        pace.longest = max(2, length / 4)
    elif length == pace.longest:
        pace.longest *= 4


cdef inline double rounding(double log_likelihood, double total_weight) noexcept nogil:
    return 1e-14 * (fabs(log_likelihood) + total_weight)
