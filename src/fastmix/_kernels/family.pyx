"""What every mixture family shares: responsibilities, and running a pass as parallel tasks.

A family keeps its parameters in one flat vector, and supplies `load`, `step` and `run_task`.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy

import numpy as np

from fastmix._kernels.blocks cimport row_total
from fastmix._kernels.simd cimport (
    LANES, STRIP, add_scaled, allocate, dot, equal, less, release, round_up, splat, total, vexp,
    vlog, vlog1p, vmax, where,
)
from fastmix._kernels.team cimport add, claim, give_way, peek


cdef enum:
    GATHERING
    WORKING
    DISMISSED

# In multiply-adds.
cdef double WORTH_A_WORKER = 1e6  # for each step
cdef double WORTH_A_TEAM = 1e7  # for all the steps of a call
cdef double LONG_PASS = 2e9  # about a tenth of a second


cdef inline vec normalise(
    vec* scores, Shape shape, const vec* weights, vec* log_density
) noexcept nogil:
    """One strip of log(weight * density) becomes sample weight * responsibility."""
    cdef vec peak[STRIP]
    cdef vec mass[STRIP]
    cdef vec result = splat(0), term
    cdef Py_ssize_t k, v
    for v in range(STRIP):
        peak[v], mass[v] = scores[v], splat(0)
    for k in range(1, shape.n_rows):
        for v in range(STRIP):
            peak[v] = vmax(peak[v], scores[k * shape.stride + v])
    for k in range(shape.n_rows):
        for v in range(STRIP):
            term = vexp(scores[k * shape.stride + v] - peak[v])
            scores[k * shape.stride + v] = term
            mass[v] += term
    for v in range(STRIP):
        log_density[v] = peak[v] + vlog(mass[v])
        result += log_density[v] * weights[v]
        mass[v] = weights[v] / mass[v]
    for k in range(shape.n_rows):
        for v in range(STRIP):
            scores[k * shape.stride + v] *= mass[v]
    return result


cdef inline void find_best(const vec* scores, Shape shape, vec* peak, vec* best) noexcept nogil:
    """The largest score of one strip, and the first component that has it."""
    cdef Py_ssize_t k, v
    for v in range(STRIP):
        peak[v], best[v] = scores[v], splat(0)
    for k in range(1, shape.n_rows):
        for v in range(STRIP):
            best[v] = where(less(peak[v], scores[k * shape.stride + v]), splat(k), best[v])
            peak[v] = vmax(peak[v], scores[k * shape.stride + v])


cdef inline int load_and_step(
    Family family, const double* parameters, double* updated, double* log_likelihood
) except -1 nogil:
    if parameters != NULL:
        family.load(parameters)
    return family.step(updated, log_likelihood)


cdef object copy_of(const double* values, Py_ssize_t size):
    copy = np.empty(size)
    cdef double[::1] view = copy
    memcpy(&view[0], values, size * sizeof(double))
    return copy


class Contribution(Exception):
    """Ends a block's step, with the sums that the leader is waiting for."""


cdef class Family:
    """One mixture on one set of samples. Not to be shared between threads.

    floors : (4, n_features), the rows of `Floors`; None if the family will only score
    spread : spread(work, n) calls work(worker) on up to n threads until each gets False
    """

    def __cinit__(self, samples, *arguments):
        self.arguments = arguments

    cdef int set_up(
        self, Samples samples, Py_ssize_t n_components, const double[:, ::1] floors,
        Py_ssize_t n_workers, spread, Tails tails,
    ) except -1:
        self.samples, self.n_components, self.tails = samples, n_components, tails
        self.n_workers, self.spread = n_workers if samples.elsewhere is None else 1, spread
        if floors is not None:
            self.held_floors = floors
            self.floors = Floors(&floors[0, 0], &floors[1, 0], &floors[2, 0], &floors[3, 0])
        return 0

    def __dealloc__(self):
        release(self.scratch)

    cdef int load(self, const double* parameters) except -1 nogil:
        """Make these the current parameters. Returns 1 if they have collapsed."""
        with gil:
            raise NotImplementedError

    cdef int step(self, double* updated, double* log_likelihood) except -1 nogil:
        """The current log-likelihood and, unless `updated` is NULL, the next parameters."""
        with gil:
            raise NotImplementedError

    cdef void run_task(self, int phase, Py_ssize_t task, double* scratch) noexcept nogil:
        """One of the independent tasks that `run` was asked for."""

    cdef int reserve(self, Py_ssize_t scratch_size) except -1:
        """Give each worker its scratch, once `cost` (multiply-adds per step) is set."""
        self.n_workers = <Py_ssize_t>max(
            1, min(self.cost / WORTH_A_WORKER, self.n_workers, MOST_TASKS)
        )
        self.scratch_size = round_up(scratch_size, 8)
        self.scratch = allocate(self.n_workers * (self.scratch_size + sizeof(Queue) // 8))
        self.queues = <Queue*>(self.scratch + self.n_workers * self.scratch_size)
        return 0

    cdef int run(self, int phase, Py_ssize_t n_tasks) except -1 nogil:
        """Do these tasks, with whichever helpers are present.

        A worker gets the same part of each pass, so that its data stay in its core's cache.
        """
        cdef Py_ssize_t worker
        cdef Span tasks
        self.phase = phase
        self.n_given += n_tasks
        for worker in range(self.n_workers):
            tasks = share(worker, self.n_workers, n_tasks, 1)
            self.queues[worker].shift = tasks.start - self.queues[worker].end_ticket
            add(&self.queues[worker].end_ticket, tasks.size)
        while peek(&self.n_done) < self.n_given:
            if not self.take_task(0):
                give_way()
            elif self.cost > LONG_PASS:
                with gil:
                    PyErr_CheckSignals()
        return 0

    cdef void begin(self, const double* parameters, bint updates) noexcept nogil:
        self.parameters, self.updates, self.n_sweeps = parameters, updates, 0

    cdef int sweep(
        self, int phase, Py_ssize_t n_tasks, double* partials, Py_ssize_t stride, Py_ssize_t size
    ) except -1 nogil:
        """A pass over the samples, after which the first partial result is the sum of all."""
        cdef Py_ssize_t task
        self.n_sweeps += 1
        if self.samples.elsewhere is not None or self.samples.is_part:
            with gil:
                if self.fetch(partials, size):
                    return 0
        self.run(phase, n_tasks)
        for task in range(1, n_tasks):
            add_scaled(partials, partials + task * stride, 1, size)
        if self.samples.is_part:
            with gil:
                raise Contribution(copy_of(partials, size))
        return 0

    cdef bint fetch(self, double* totals, Py_ssize_t size) except -1:
        """The leader asks the blocks. A block knows the sums of the step's earlier sweeps."""
        if self.samples.elsewhere is not None:
            self.earlier = [] if self.n_sweeps == 1 else self.earlier
            parameters = copy_of(self.parameters, self.n_parameters)
            sums = self.samples.elsewhere(self, parameters, self.updates, self.earlier)
            self.earlier = [*self.earlier, sums]
        if self.n_sweeps > len(self.earlier):
            return False
        cdef const double[::1] known = self.earlier[self.n_sweeps - 1]
        memcpy(totals, &known[0], size * sizeof(double))
        return True

    def contribute(self, const double[::1] parameters, bint updates, list earlier):
        """This block's sums in the sweep that follows the `earlier` ones of a step."""
        cdef double[::1] updated = np.zeros(self.n_parameters)
        self.earlier = earlier

        def task():
            try:
                self.step_alone(&parameters[0], &updated[0] if updates else NULL)
            except Contribution as contribution:
                return contribution.args[0]

        return self.with_team(task, 1)

    def settings(self):
        """The attributes that a block's family must share with the leader's."""
        return {}

    cdef bint take_task(self, Py_ssize_t worker) noexcept nogil:
        """One of the worker's own tasks or, if it has none left, another's."""
        cdef double* scratch = self.scratch + worker * self.scratch_size
        cdef Py_ssize_t owner, ticket
        cdef Queue* queue
        for owner in range(worker, worker + self.n_workers):
            queue = self.queues + owner % self.n_workers
            ticket = peek(&queue.next_ticket)
            while ticket < peek(&queue.end_ticket):
                if claim(&queue.next_ticket, ticket):
                    self.run_task(self.phase, ticket + queue.shift, scratch)
                    add(&self.n_done, 1)
                    return True
                ticket = peek(&queue.next_ticket)
        return False

    cdef void serve(self, Py_ssize_t worker) noexcept nogil:
        cdef Py_ssize_t patience = 10_000  # the leader may be interrupted before it starts
        while patience and peek(&self.team_state) == GATHERING:
            patience -= 1
            give_way()
        while peek(&self.team_state) == WORKING:
            if not self.take_task(worker):
                give_way()

    cdef object with_team(self, task, double n_steps):
        """task(), with helpers that stay awake between phases: waking one takes 50 us or more."""
        if self.n_workers == 1 or self.cost * n_steps < WORTH_A_TEAM:
            return task()
        results = []

        def work(Py_ssize_t worker):
            if worker == 0:
                try:
                    add(&self.team_state, 1)
                    results.append(task())
                finally:
                    add(&self.team_state, 1)
            else:
                with nogil:
                    self.serve(worker)
            return False

        self.team_state = GATHERING
        self.spread(work, self.n_workers)
        return results[0]

    cdef bint retreat(self) noexcept nogil:
        """Be more careful after a step that lowered the likelihood. False if that cannot help."""
        if self.tails is None or self.tails.boldness == 0:
            return False
        self.tails.boldness = self.tails.boldness / 4 if self.tails.boldness > 0.05 else 0
        return True

    cdef void to_log_density(
        self, Py_ssize_t k, double norm, double scale, vec* scores, Shape shape, Py_ssize_t size,
        vec* saved,
    ) noexcept nogil:
        """Row k goes from distance / scale to log(weight * density), given the normal's constant.

        A t component keeps log(1 + distance / df) and u in rows 2 k and 2 k + 1 of `saved`.
        """
        cdef vec* row = scores + k * shape.stride
        cdef vec* logs = saved + 2 * k * shape.stride
        cdef Py_ssize_t v
        cdef double df, power
        cdef vec ratio
        for v in range(size, shape.n_vectors * LANES):
            (<double*>row)[v] = 0
        if self.tails is None:
            for v in range(shape.n_vectors):
                row[v] = norm - row[v] * (scale / 2)
            return
        df, norm = self.tails.df[k], norm + self.tails.log_norm(k)
        power = df + self.tails.dimension
        for v in range(shape.n_vectors):
            ratio = vmax(splat(0), row[v] * (scale / df))
            logs[v], logs[shape.stride + v] = vlog1p(ratio), splat(power / df) / (ratio + 1.0)
            row[v] = norm - logs[v] * (power / 2)

    cdef void add_masses(
        self, vec* shares, Shape shape, const vec* saved, double* masses
    ) noexcept nogil:
        """Adds to the rows that `Tails.update` reads, and turns each share tau into tau u."""
        cdef Py_ssize_t g = self.n_components, k, v
        cdef vec* row
        cdef double mass
        for k in range(g):
            row = shares + k * shape.stride
            mass = row_total(row, shape.n_vectors)
            masses[k] += mass
            if self.tails is not None:
                masses[2 * g + k] += dot(
                    <double*>row, <double*>(saved + 2 * k * shape.stride), shape.n_vectors * LANES
                )
                for v in range(shape.n_vectors):
                    row[v] *= saved[(2 * k + 1) * shape.stride + v]
                mass = row_total(row, shape.n_vectors)
            masses[g + k] += mass

    cdef double assign(self, vec* scores, Shape shape, Span rows, vec* weights) noexcept nogil:
        """Turn a block of log(weight * density) into sample weight * responsibility.

        Leaves the sample weights in `weights`, and returns the block's log-likelihood.
        """
        cdef vec result = splat(0)
        cdef vec peak[STRIP]
        cdef vec best[STRIP]
        cdef Py_ssize_t strip, at, first, size, k, v, i
        cdef double* posterior
        cdef double* row
        self.samples.read_weights(rows, shape, weights)
        for strip in range(shape.n_vectors // STRIP):
            at = strip * STRIP
            first, size = rows.start + at * LANES, min(STRIP * LANES, rows.size - at * LANES)
            if self.assignment == SHARES:
                for k in range(shape.n_rows):
                    row = <double*>(scores + k * shape.stride + at)
                    for i in range(STRIP * LANES):
                        row[i] = self.shares[(first + i) * shape.n_rows + k] if i < size else 0
                    for v in range(STRIP):
                        (<vec*>row)[v] *= weights[at + v]
                continue
            if self.assignment == GIVEN:
                for i in range(STRIP * LANES):
                    (<double*>best)[i] = self.labels[first + i] if i < size else 0
            elif self.labels_wanted or self.assignment != POSTERIOR:
                find_best(scores + at, shape, peak, best)
                for i in range(size if self.labels_wanted else 0):
                    self.labels[first + i] = <int32_t>(<double*>best)[i]
            if self.assignment == POSTERIOR:
                result += normalise(scores + at, shape, weights + at, peak)
            else:
                for v in range(STRIP):
                    if self.assignment != GIVEN:
                        result += peak[v] * weights[at + v]
                    for k in range(shape.n_rows):
                        scores[k * shape.stride + at + v] = where(
                            equal(best[v], splat(k)), weights[at + v], splat(0)
                        )
            if self.log_density != NULL:
                for i in range(size):
                    self.log_density[first + i] = (<double*>peak)[i]
            if self.posterior != NULL:
                posterior = self.posterior + first * shape.n_rows
                for i in range(size):
                    for k in range(shape.n_rows):
                        posterior[i * shape.n_rows + k] = (
                            (<double*>(scores + k * shape.stride + at))[i]
                        )
        return total(result)

    cdef double evaluate(
        self, double[::1] log_density, double[:, ::1] posterior, int32_t[::1] labels
    ) except? -1:
        """An E-step of the current parameters that fills whichever outputs are not None."""
        if log_density is not None:
            self.log_density = &log_density[0]
        if posterior is not None:
            self.posterior = &posterior[0, 0]
        if labels is not None:
            self.labels, self.labels_wanted = &labels[0], True
        try:
            return self.step_once(NULL, NULL)
        finally:
            self.log_density, self.posterior, self.labels_wanted = NULL, NULL, False

    def assign_by(self, Assignment assignment, labels=None):
        """Choose how later steps assign samples. GIVEN reads `labels`; the others write it."""
        self.assignment, self.held_labels = assignment, labels
        cdef int32_t[::1] view = labels if self.samples.elsewhere is None else None
        self.labels = NULL if view is None else &view[0]
        self.labels_wanted = view is not None and assignment != GIVEN

    def update(self, const double[::1] parameters, double[::1] updated):
        """The log-likelihood of `parameters`, and one EM step unless `updated` is None."""
        return self.step_once(&parameters[0], NULL if updated is None else &updated[0])

    cdef double step_once(self, const double* parameters, double* updated) except? -1:
        return self.with_team(lambda: self.step_alone(parameters, updated), 1)

    cdef double step_alone(self, const double* parameters, double* updated) except? -1:
        cdef double log_likelihood = 0
        if self.cost < WORTH_THE_GIL:
            load_and_step(self, parameters, updated, &log_likelihood)
        else:
            with nogil:
                load_and_step(self, parameters, updated, &log_likelihood)
        return log_likelihood

    def is_collapsed(self, const double[::1] parameters):
        """Whether a variance is at its floor, or a component is empty."""
        return self.load(&parameters[0]) == 1
