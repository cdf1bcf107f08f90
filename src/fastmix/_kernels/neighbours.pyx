"""Fills gaps from the nearest genes, by mean squared difference over the samples that both have."""

from libc.math cimport INFINITY

from fastmix._kernels.matrix cimport Matrix, span
from fastmix._kernels.moments cimport if_present
from fastmix._kernels.simd cimport (
    LANES, REGISTERS, allocate, ceil_div, lanes_at_least, release, splat, trailing_zeros, vec,
)

cdef enum:
    PANEL_VECTORS = 2
    PANEL = PANEL_VECTORS * LANES  # candidate genes side by side
    TARGETS = REGISTERS // 4 - 2  # genes with gaps in a register tile

PANEL_WIDTH = PANEL


cdef struct Gap:
    Py_ssize_t sample
    double* distances  # ascending, k of them
    double* values


cdef struct Target:
    Gap* gaps
    Py_ssize_t n_gaps
    double reach  # no farther gene can enter any of its lists
    Py_ssize_t* absent  # the reference samples that it lacks
    Py_ssize_t n_absent


def pack(Matrix reference, double[:, :, ::1] panels):
    """panels[panel, sample] = values with 0 for NaN, then 1 where present; a last row counts."""
    cdef Py_ssize_t n = reference.n_samples, panel, width, i, v
    cdef vec* row
    cdef vec* counts
    with nogil:
        for panel in range(panels.shape[0]):
            width = min(<Py_ssize_t>PANEL, reference.n_features - panel * PANEL)
            reference.read(span(0, n), span(panel * PANEL, width), &panels[panel, 0, 0], 2 * PANEL)
            counts = <vec*>&panels[panel, n, 0]
            for i in range(n):
                row = <vec*>&panels[panel, i, 0]
                for v in range(PANEL_VECTORS):
                    row[PANEL_VECTORS + v] = if_present(row[v], splat(1))
                    row[v] = if_present(row[v], row[v])
                    counts[v] += row[PANEL_VECTORS + v]


cdef inline void squared_differences(
    const vec* panel, const double* own, Py_ssize_t n, vec* out
) noexcept nogil:
    """`own` is (n, TARGETS, 2): each target's value, 0 for NaN, and whether it is present."""
    cdef vec sums[TARGETS][PANEL_VECTORS]
    cdef vec difference
    cdef Py_ssize_t t, v
    for t in range(TARGETS):
        for v in range(PANEL_VECTORS):
            sums[t][v] = splat(0)
    for _ in range(n):
        for t in range(TARGETS):
            for v in range(PANEL_VECTORS):
                difference = panel[v] * own[2 * t + 1] - panel[PANEL_VECTORS + v] * own[2 * t]
                sums[t][v] += difference * difference
        panel += 2 * PANEL_VECTORS
        own += 2 * TARGETS
    for t in range(TARGETS):
        for v in range(PANEL_VECTORS):
            out[t * PANEL_VECTORS + v] = sums[t][v]


cdef void offer(
    Target* target, Matrix X, Py_ssize_t gene, double distance, Py_ssize_t k
) noexcept nogil:
    cdef Py_ssize_t g, place
    cdef Gap* gap
    cdef double value
    target.reach = 0
    for g in range(target.n_gaps):
        gap = target.gaps + g
        if distance < gap.distances[k - 1]:
            X.read(span(gap.sample, 1), span(gene, 1), &value, 0)
            if value == value:
                place = k - 1
                while place > 0 and gap.distances[place - 1] > distance:
                    gap.distances[place] = gap.distances[place - 1]
                    gap.values[place] = gap.values[place - 1]
                    place -= 1
                gap.distances[place], gap.values[place] = distance, value
        target.reach = max(target.reach, gap.distances[k - 1])


def nearest(
    const double[:, :, ::1] panels,
    Matrix X,
    const Py_ssize_t[::1] genes,
    const Py_ssize_t[::1] bounds,
    const Py_ssize_t[::1] samples,
    double[:, ::1] distances,
    double[:, ::1] values,
):
    """For each gap of some genes, the k nearest genes that have that sample of X.

    bounds, samples : gene t lacks samples[bounds[t]:bounds[t + 1]]
    distances, values : (len(samples), k); distances start at infinity, and stay so if unfilled
    """
    cdef Py_ssize_t n = panels.shape[1] - 1, n_targets = genes.shape[0], k = distances.shape[1]
    cdef Py_ssize_t n_tiles = ceil_div(n_targets, TARGETS), panel, tile, t, i, v, gene
    cdef double* own = allocate(
        2 * n * TARGETS * n_tiles + (n + 5) * n_targets + 3 * samples.shape[0]
    )
    cdef Py_ssize_t* absent = <Py_ssize_t*>(own + 2 * n * TARGETS * n_tiles)
    cdef Target* targets = <Target*>(absent + n * n_targets)
    cdef Gap* gaps = <Gap*>(targets + n_targets)
    cdef Target* target
    cdef double* entry
    cdef const vec* candidates
    cdef vec sums[TARGETS * PANEL_VECTORS]
    cdef vec shared, mean
    cdef unsigned near
    with nogil:
        for i in range(samples.shape[0]):
            gaps[i] = Gap(samples[i], &distances[i, 0], &values[i, 0])
        for t in range(n_targets):
            target, gene = targets + t, genes[t]
            target[0] = Target(
                gaps + bounds[t], bounds[t + 1] - bounds[t], INFINITY, absent + t * n, 0
            )
            for i in range(n):
                entry = own + 2 * ((t // TARGETS * n + i) * TARGETS + t % TARGETS)
                entry[0] = panels[gene // PANEL, i, gene % PANEL]
                entry[1] = panels[gene // PANEL, i, PANEL + gene % PANEL]
                target.absent[target.n_absent] = i
                target.n_absent += entry[1] == 0
        for panel in range(panels.shape[0]):
            candidates = <const vec*>&panels[panel, 0, 0]
            for tile in range(n_tiles):
                squared_differences(candidates, own + 2 * n * TARGETS * tile, n, sums)
                for t in range(min(<Py_ssize_t>TARGETS, n_targets - tile * TARGETS)):
                    target = targets + tile * TARGETS + t
                    for v in range(PANEL_VECTORS):
                        shared = candidates[2 * n * PANEL_VECTORS + v]
                        for i in range(target.n_absent):
                            shared -= candidates[(2 * target.absent[i] + 1) * PANEL_VECTORS + v]
                        mean = sums[t * PANEL_VECTORS + v] / shared  # NaN if none is shared
                        near = lanes_at_least(splat(target.reach), mean)
                        while near:
                            i = trailing_zeros(near)
                            near &= near - 1
                            gene = panel * PANEL + v * LANES + i
                            if gene < X.n_features:
                                offer(target, X, gene, (<double*>&mean)[i], k)
    release(own)
