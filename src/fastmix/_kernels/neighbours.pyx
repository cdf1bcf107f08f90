"""Fills gaps from the nearest genes, by mean squared difference over the samples that both have.

With 0 for a gap, the sum of squared differences is x'x + y'y - 2 x'y, less each gene's squares
where the other has a gap. A near pair for which that cancels is summed directly.
"""

from libc.math cimport INFINITY

from fastmix._kernels.matrix cimport Matrix, span
from fastmix._kernels.moments cimport if_present
from fastmix._kernels.simd cimport (
    LANES, allocate, ceil_div, lanes_at_least, release, splat, trailing_zeros, transpose, vec,
)

cdef enum:
    PANEL_VECTORS = 2
    PANEL = PANEL_VECTORS * LANES  # candidate genes side by side
    TARGETS = LANES  # genes with gaps in a register tile

PANEL_WIDTH = PANEL

cdef double CANCELLED = 1e-3  # of x'x + y'y; above this, about 12 digits are left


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
    double norm  # x'x


def pack(Matrix reference, double[:, :, ::1] panels):
    """panels[panel, sample] = values with 0 for NaN, then 1 where present.

    A last row has the counts, and then the sums of squares.
    """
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
                    counts[PANEL_VECTORS + v] += row[v] * row[v]


cdef inline void overlaps(
    const vec* panel, const vec* own, Py_ssize_t n, const Py_ssize_t* holes, vec* out
) noexcept nogil:
    """out[v, t] = 2 x'y, plus the squares of target t where the candidate has a gap.

    own : (n, 2), the targets' values and whether they are present
    holes : for each candidate in turn, the samples that it lacks and then -1
    """
    cdef vec sums[TARGETS][PANEL_VECTORS]
    cdef vec lost
    cdef Py_ssize_t i, t, v
    for i in range(PANEL):
        lost = splat(0)
        while holes[0] >= 0:
            lost += own[2 * holes[0]] * own[2 * holes[0]]
            holes += 1
        out[i] = lost
        holes += 1
    for v in range(PANEL_VECTORS):
        transpose(out + v * LANES)
        for t in range(TARGETS):
            sums[t][v] = splat(0)
    for i in range(n):
        for t in range(TARGETS):
            for v in range(PANEL_VECTORS):
                sums[t][v] += panel[2 * i * PANEL_VECTORS + v] * (<const double*>own)[t]
        own += 2
    for t in range(TARGETS):
        for v in range(PANEL_VECTORS):
            out[v * LANES + t] += sums[t][v] * 2.0


cdef vec squared_differences(const vec* panel, const double* own, Py_ssize_t n) noexcept nogil:
    cdef vec total = splat(0), difference
    for _ in range(n):
        difference = panel[0] * own[TARGETS] - panel[PANEL_VECTORS] * own[0]
        total += difference * difference
        panel += 2 * PANEL_VECTORS
        own += 2 * TARGETS
    return total


cdef void list_holes(const double* panel, Py_ssize_t n, Py_ssize_t* holes) noexcept nogil:
    cdef Py_ssize_t gene, i
    for gene in range(PANEL):
        for i in range(n):
            holes[0] = i
            holes += panel[(2 * i + 1) * PANEL + gene] == 0
        holes[0] = -1
        holes += 1


cdef void offer(
    Target* target, const double* gene, Py_ssize_t stride, double distance, Py_ssize_t k
) noexcept nogil:
    cdef Py_ssize_t g, place
    cdef Gap* gap
    cdef double value
    target.reach = 0
    for g in range(target.n_gaps):
        gap = target.gaps + g
        if distance < gap.distances[k - 1]:
            value = gene[gap.sample * stride]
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
    const double[:, ::1] X,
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
        2 * n * TARGETS * n_tiles + (n + 6) * n_targets + (n + 1) * PANEL + 3 * samples.shape[0]
    )
    cdef Py_ssize_t* absent = <Py_ssize_t*>(own + 2 * n * TARGETS * n_tiles)
    cdef Py_ssize_t* holes = absent + n * n_targets
    cdef Target* targets = <Target*>(holes + (n + 1) * PANEL)
    cdef Gap* gaps = <Gap*>(targets + n_targets)
    cdef Target* target
    cdef double* entry
    cdef const vec* candidates
    cdef vec sums[TARGETS * PANEL_VECTORS]
    cdef const vec* row
    cdef vec shared, mean, norms, squares
    cdef double rounding = 4e-16 * (n + 4)
    cdef unsigned near
    with nogil:
        for i in range(samples.shape[0]):
            gaps[i] = Gap(samples[i], &distances[i, 0], &values[i, 0])
        for t in range(n_targets):
            target, gene = targets + t, genes[t]
            target[0] = Target(
                gaps + bounds[t], bounds[t + 1] - bounds[t], INFINITY, absent + t * n, 0,
                panels[gene // PANEL, n, PANEL + gene % PANEL],
            )
            for i in range(n):
                entry = own + 2 * (t // TARGETS * n + i) * TARGETS + t % TARGETS
                entry[0] = panels[gene // PANEL, i, gene % PANEL]
                entry[TARGETS] = panels[gene // PANEL, i, PANEL + gene % PANEL]
                target.absent[target.n_absent] = i
                target.n_absent += entry[TARGETS] == 0
        for panel in range(panels.shape[0]):
            candidates = <const vec*>&panels[panel, 0, 0]
            list_holes(&panels[panel, 0, 0], n, holes)
            for tile in range(n_tiles):
                entry = own + 2 * n * TARGETS * tile
                overlaps(candidates, <const vec*>entry, n, holes, sums)
                for t in range(min(<Py_ssize_t>TARGETS, n_targets - tile * TARGETS)):
                    target = targets + tile * TARGETS + t
                    for v in range(PANEL_VECTORS):
                        row = candidates + 2 * n * PANEL_VECTORS + v
                        shared, norms = row[0], row[PANEL_VECTORS] + target.norm
                        squares = norms - sums[v * LANES + t]
                        for i in range(target.n_absent):
                            row = candidates + 2 * target.absent[i] * PANEL_VECTORS + v
                            shared -= row[PANEL_VECTORS]
                            squares -= row[0] * row[0]
                        if not lanes_at_least(shared * target.reach, squares - norms * rounding):
                            continue
                        if lanes_at_least(norms * CANCELLED, squares):
                            squares = squared_differences(candidates + v, entry + t, n)
                        mean = squares / shared  # NaN if none is shared
                        near = lanes_at_least(splat(target.reach), mean)
                        while near:
                            i = trailing_zeros(near)
                            near &= near - 1
                            gene = panel * PANEL + v * LANES + i
                            if gene < X.shape[1]:
                                offer(target, &X[0, gene], X.shape[1], (<double*>&mean)[i], k)
    release(own)
