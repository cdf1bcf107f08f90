"""The EM loop for any family: plain steps, extrapolation and stopping.

It is compiled because a step on small data takes about a microsecond.
"""

cimport cython
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.string cimport memcpy

from fastmix._kernels.family cimport WORTH_THE_GIL, Family
from fastmix._kernels.pace cimport Pace, fresh_pace, is_settled, note_leap, remaining_gain, rounding
from fastmix._kernels.simd cimport LANES, allocate, release, round_up, splat, total, vec


cdef double step_length(
    const vec* start, const vec* once, const vec* twice, Py_ssize_t n_vectors
) noexcept nogil:
    """|r| / |v| for first difference r and second difference v: 1 / (1 - EM's rate)."""
    cdef vec first = splat(0), second = splat(0), r, v
    cdef Py_ssize_t i
    for i in range(n_vectors):
        r = once[i] - start[i]
        v = twice[i] - once[i] - r
        first += r * r
        second += v * v
    return sqrt(total(first) / total(second)) if total(second) > 0 else 1


cdef void extrapolate(
    const vec* start, const vec* once, const vec* twice, Py_ssize_t n_vectors, double length,
    vec* out,
) noexcept nogil:
    """start + 2 length r + length^2 v, which is `twice` at length 1."""
    cdef vec r
    cdef Py_ssize_t i
    for i in range(n_vectors):
        r = once[i] - start[i]
        out[i] = start[i] + r * (2 * length) + (twice[i] - once[i] - r) * (length * length)


@cython.final
cdef class Ascent:
    """A resumable run of EM from one start.

    With `accelerate`, every third step starts from an extrapolated point (SQUAREM; Varadhan and
    Roland 2008), and is discarded if that point is worse than the last one evaluated.

    least_step : stop when one step changes the log-likelihood by less than this
    least_remaining : stop when the gain still to come is estimated to be less than this
    """
    cdef readonly Family family
    cdef readonly Py_ssize_t n_steps
    cdef readonly bint converged
    cdef readonly double log_likelihood  # of the last point evaluated
    cdef bint accelerate
    cdef double least_step, least_remaining
    cdef Py_ssize_t n_vectors, n_plain
    cdef double gain
    cdef bint repeats  # the next step starts again from the last point evaluated
    cdef Pace pace
    cdef vec* storage
    # The last three points of a run of plain steps, oldest first, and a spare.
    cdef vec* points[4]

    def __cinit__(
        self, Family family, const double[::1] start, bint accelerate, double least_step,
        double least_remaining,
    ):
        cdef Py_ssize_t i
        self.family, self.accelerate = family, accelerate
        self.least_step, self.least_remaining = least_step, least_remaining
        self.n_vectors = round_up(family.n_parameters, 8) // LANES
        self.storage = <vec*>allocate((4 if accelerate else 3) * self.n_vectors * LANES)
        for i in range(4):
            self.points[i] = self.storage + i * self.n_vectors
        memcpy(self.points[2], &start[0], family.n_parameters * sizeof(double))
        self.log_likelihood, self.gain, self.pace = -INFINITY, INFINITY, fresh_pace()

    def __dealloc__(self):
        release(self.storage)

    cdef int plain_step(self) except -1 nogil:
        cdef vec** points = self.points
        cdef double reached, gain, rate, noise
        cdef bint collapsed = self.family.load(<double*>points[2])
        self.family.step(<double*>points[0], &reached)
        gain = INFINITY if self.repeats else reached - self.log_likelihood
        noise = rounding(reached, self.family.samples.total_weight)
        self.repeats = gain < -100 * noise and self.family.retreat()
        if self.repeats:
            points[1], points[2], self.n_plain = points[2], points[1], 0
            return 0
        points[0], points[1], points[2] = points[1], points[2], points[0]
        # Once a collapsed fit stops rising, its likelihood moves by rounding alone.
        self.converged = fabs(gain) < self.least_step or (
            self.least_remaining > 0 and (fabs(gain) <= noise or (collapsed and gain < 0))
        )
        if not self.accelerate:
            # Aitken: gains that shrink by `rate` add up to gain / (1 - rate).
            rate = gain / self.gain if gain > 0 else 0
            self.converged |= is_settled(
                &self.pace, fabs(gain) / (1 - rate) if rate < 1 else INFINITY, self.least_remaining
            )
        self.log_likelihood, self.gain = reached, gain
        self.n_plain += 1
        return 0

    cdef int leap(self) except -1 nogil:
        """Try one step from an extrapolated point. Returns 0 if there is none to try."""
        cdef vec** points = self.points
        cdef double wanted = step_length(points[0], points[1], points[2], self.n_vectors)
        cdef double length = min(wanted, self.pace.longest), reached
        cdef double remaining = remaining_gain(&self.pace, wanted, self.gain, self.log_likelihood)
        self.converged, self.n_plain = is_settled(&self.pace, remaining, self.least_remaining), 0
        while True:
            if self.converged or not length > 1.1:
                return 0
            extrapolate(points[0], points[1], points[2], self.n_vectors, length, points[3])
            if not self.family.load(<double*>points[3]):
                break
            length = (length + 1) / 2 if length > 2 else 1
        self.family.step(<double*>points[0], &reached)
        note_leap(&self.pace, length, reached >= self.log_likelihood)
        if reached >= self.log_likelihood:
            points[0], points[1], points[2], points[3] = points[2], points[3], points[0], points[1]
            self.log_likelihood = reached
        return 1

    def advance(self, double[::1] trace):
        """Take up to len(trace) steps, noting the log-likelihood before each. Returns how many."""
        return self.family.with_team(lambda: self.take_steps(trace), trace.shape[0])

    cdef Py_ssize_t take_steps(self, double[::1] trace) except -1:
        cdef Py_ssize_t size = trace.shape[0]
        cdef Py_ssize_t brief = <Py_ssize_t>min(WORTH_THE_GIL / self.family.cost, size)
        cdef Py_ssize_t taken = self.step_until(&trace[0], 0, brief)
        if taken == brief < size and not self.converged:
            with nogil:
                taken = self.step_until(&trace[0], taken, size)
        self.n_steps += taken
        return taken

    cdef Py_ssize_t step_until(
        self, double* trace, Py_ssize_t taken, Py_ssize_t stop
    ) except -1 nogil:
        while taken < stop and not self.converged and (taken == 0 or isfinite(self.log_likelihood)):
            if self.accelerate and self.n_plain == 2:
                if not self.leap():
                    continue
            else:
                self.plain_step()
            trace[taken] = self.log_likelihood
            taken += 1
        return taken

    def write(self, double[::1] parameters):
        """Copy out the newest parameters."""
        memcpy(&parameters[0], self.points[2], parameters.shape[0] * sizeof(double))
