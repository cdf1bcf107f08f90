from libc.stdint cimport int32_t

from fastmix._kernels.blocks cimport Shape
from fastmix._kernels.matrix cimport Span
from fastmix._kernels.samples cimport Samples
from fastmix._kernels.simd cimport vec
from fastmix._kernels.tails cimport Tails


cpdef enum Assignment:
    POSTERIOR  # responsibilities by Bayes' rule
    LIKELIEST  # all to the most probable component
    NEAREST  # all to the nearest mean, as in k-means
    GIVEN  # all to the component that `labels` names
    SHARES  # as `shares` says


cdef enum:
    MOST_TASKS = 64
    # Multiply-adds. Letting the GIL go for less than this slows threads down, as they queue for it.
    WORTH_THE_GIL = 500_000


cdef struct Floors:
    # For each feature. A variance may not fall below max(absolute, relative * its total).
    const double* absolute
    const double* relative
    const double* exempt  # 1 where the data themselves leave the feature no variance
    const double* ridge  # added to each new variance


cdef struct Queue:
    # One worker's tasks. Tickets number those of all phases in one sequence.
    Py_ssize_t next_ticket, end_ticket
    Py_ssize_t shift  # from a ticket to its task in the current phase
    Py_ssize_t padding[5]  # to a cache line of its own


cdef class Family:
    cdef Samples samples
    cdef readonly Py_ssize_t n_components, n_parameters
    cdef readonly double cost
    cdef readonly Assignment assignment
    cdef readonly tuple arguments  # those of the constructor, after the samples
    cdef readonly object held_labels
    cdef Floors floors
    cdef Tails tails  # None for normal components
    cdef const double[:, ::1] held_floors
    cdef object spread
    cdef int32_t* labels
    cdef const double* shares  # (n, g)
    cdef double* posterior
    cdef double* log_density
    cdef bint labels_wanted
    cdef Py_ssize_t n_workers, scratch_size
    cdef Queue* queues
    cdef Py_ssize_t n_given, n_done, team_state
    cdef double* scratch
    cdef int phase
    # Of the current step.
    cdef const double* parameters
    cdef bint updates
    cdef Py_ssize_t n_sweeps
    cdef list earlier

    cdef int load(self, const double* parameters) except -1 nogil
    cdef int step(self, double* updated, double* log_likelihood) except -1 nogil
    cdef void run_task(self, int phase, Py_ssize_t task, double* scratch) noexcept nogil

    cdef int set_up(
        self, Samples samples, Py_ssize_t n_components, const double[:, ::1] floors,
        Py_ssize_t n_workers, spread, Tails tails,
    ) except -1
    cdef bint retreat(self) noexcept nogil
    cdef void to_log_density(
        self, Py_ssize_t k, double norm, double scale, vec* scores, Shape shape, Py_ssize_t size,
        vec* saved,
    ) noexcept nogil
    cdef void add_masses(
        self, vec* shares, Shape shape, const vec* saved, double* masses
    ) noexcept nogil
    cdef int reserve(self, Py_ssize_t scratch_size) except -1
    cdef int run(self, int phase, Py_ssize_t n_tasks) except -1 nogil
    cdef void begin(self, const double* parameters, bint updates) noexcept nogil
    cdef int sweep(
        self, int phase, Py_ssize_t n_tasks, double* partials, Py_ssize_t stride, Py_ssize_t size
    ) except -1 nogil
    cdef bint fetch(self, double* totals, Py_ssize_t size) except -1
    cdef bint take_task(self, Py_ssize_t worker) noexcept nogil
    cdef void serve(self, Py_ssize_t worker) noexcept nogil
    cdef object with_team(self, task, double n_steps)
    cdef double step_once(self, const double* parameters, double* updated) except? -1
    cdef double step_alone(self, const double* parameters, double* updated) except? -1
    cdef double assign(self, vec* scores, Shape shape, Span rows, vec* weights) noexcept nogil
    cdef double evaluate(
        self, double[::1] log_density, double[:, ::1] posterior, int32_t[::1] labels
    ) except? -1


cdef inline Py_ssize_t count_tasks(
    double cost, Py_ssize_t n_blocks, Py_ssize_t partial_size
) noexcept nogil:
    """By the problem alone, so that sums do not depend on the thread count.

    A task is worth at least 200,000 multiply-adds, and partial results fit in 64 MB.
    """
    cdef Py_ssize_t most = min(<Py_ssize_t>MOST_TASKS, n_blocks, max(2, 8_000_000 // partial_size))
    cdef Py_ssize_t n_tasks = <Py_ssize_t>max(1, min(cost / 2e5, most))
    return max(1, n_tasks // 2 * 2)


cdef inline Span share(
    Py_ssize_t task, Py_ssize_t n_tasks, Py_ssize_t size, Py_ssize_t step
) noexcept nogil:
    """One task's part of 0 .. size, cut at multiples of `step`."""
    cdef Py_ssize_t n_steps = (size + step - 1) // step
    cdef Span result
    result.start, result.index = task * n_steps // n_tasks * step, NULL
    result.size = min(size, (task + 1) * n_steps // n_tasks * step) - result.start
    return result


cdef inline bint is_empty(double weight) noexcept nogil:
    return not weight > 1e-15
