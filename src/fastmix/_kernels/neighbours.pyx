"""Fills gaps from the nearest genes, by mean squared difference over the samples that both have.

With 0 for a gap, the sum of squared differences is x'x + y'y - 2 x'y, less each gene's squares
where the other has a gap. That is found in single precision, less a bound on its error, and so
only rules genes out. The distances of the few that remain are summed directly, in double.
"""

from libc.math cimport INFINITY, NAN, fabs

from fastmix._kernels.moments cimport if_present
from fastmix._kernels.simd cimport (
    LANES, REGISTERS, allocate, ceil_div, floats, floats_at_least, one_if_not_zero, prefetch,
    release, splat, splat_floats, total, trailing_zeros, vec,
)

cdef enum:
    WIDTH = 2 * LANES  # floats in a vector
    VECTORS = REGISTERS // 8
    PANEL = VECTORS * WIDTH  # candidate genes side by side
    ROWS = 6  # genes with gaps in a register tile
    TARGETS = 48  # and in a block
    TARGET_VECTORS = TARGETS // WIDTH
    STRETCH = 8192  # candidates whose bounds are held at once

PANEL_WIDTH = PANEL
TARGET_BLOCK = TARGETS

cdef struct Search:
    Py_ssize_t n, k, n_genes, gene_size, n_donors
    const double* genes  # (n_genes, gene_size), with NaN for gaps and padding
    const unsigned char* has_value  # (n_genes, n_donors), in the samples being filled
    const float* panels  # (panels, n + 2, PANEL): values, 0 only for a gap; norms; counts
    const Py_ssize_t* hole_bounds  # gene j lacks holes[hole_bounds[j]:hole_bounds[j + 1]]
    const Py_ssize_t* holes

cdef struct Target:
    Py_ssize_t gene, n_gaps
    const Py_ssize_t* samples
    double* distances  # (n_gaps, k), each row ascending
    Py_ssize_t* chosen
    double reach  # no farther gene can enter any of its lists


cdef void lost_squares(
    const Search* search, Py_ssize_t first, const float* squares, float* lost
) noexcept nogil:
    """lost[target, candidate] = the target's squares where the candidate has a gap."""
    cdef floats sums[TARGET_VECTORS]
    cdef float by_candidate[PANEL][TARGETS]
    cdef Py_ssize_t j, hole, v
    for j in range(PANEL):
        for v in range(TARGET_VECTORS):
            sums[v] = splat_floats(0)
        for hole in range(search.hole_bounds[first + j], search.hole_bounds[first + j + 1]):
            for v in range(TARGET_VECTORS):
                sums[v] += (<const floats*>(squares + search.holes[hole] * TARGETS))[v]
        for v in range(TARGET_VECTORS):
            (<floats*>by_candidate[j])[v] = sums[v]
    for v in range(TARGETS):
        for j in range(PANEL):
            lost[v * PANEL + j] = by_candidate[j][v]


cdef void add_products(
    const floats* panel, const float* own, Py_ssize_t n, floats* out, const floats* later
) noexcept nogil:
    """For ROWS targets, whose values in `own` are doubled. Fetches part of the next panel."""
    cdef floats sums[ROWS][VECTORS]
    cdef Py_ssize_t i, t, v
    for t in range(ROWS):
        for v in range(VECTORS):
            sums[t][v] = out[t * VECTORS + v]
    for i in range(n):
        prefetch(later + i, 0, 2)
        for t in range(ROWS):
            for v in range(VECTORS):
                sums[t][v] += panel[i * VECTORS + v] * own[i * TARGETS + t]
    for t in range(ROWS):
        for v in range(VECTORS):
            out[t * VECTORS + v] = sums[t][v]


cdef inline void write_bounds(
    const Search* search, const floats* panel, Py_ssize_t gene, float norm, const floats* overlaps,
    floats* out,
) noexcept nogil:
    """One target's least possible distances from a panel. NaN or infinite if nothing is shared."""
    cdef Py_ssize_t n = search.n, hole, v, at
    cdef float kept = 1 - 2.5e-7 * (n + 8), flushed = 1e-24 * n
    cdef floats squares[VECTORS]
    cdef floats shared[VECTORS]
    for v in range(VECTORS):
        squares[v] = (panel[n * VECTORS + v] + norm) * kept - flushed - overlaps[v]
        shared[v] = panel[(n + 1) * VECTORS + v]
    for hole in range(search.hole_bounds[gene], search.hole_bounds[gene + 1]):
        at = search.holes[hole] * VECTORS
        for v in range(VECTORS):
            squares[v] -= panel[at + v] * panel[at + v]
            shared[v] -= one_if_not_zero(panel[at + v])
    for v in range(VECTORS):
        out[v] = squares[v] / shared[v]


cdef void offer(const Search* search, Target* target, Py_ssize_t gene) noexcept nogil:
    """Of equally near genes, the first is kept."""
    cdef const vec* x = <const vec*>(search.genes + target.gene * search.gene_size)
    cdef const vec* y = <const vec*>(search.genes + gene * search.gene_size)
    cdef vec squares = splat(0), shared = splat(0), difference
    cdef Py_ssize_t k = search.k, gap, place, v
    cdef double* distances
    cdef Py_ssize_t* chosen
    for v in range(search.gene_size // LANES):
        difference = x[v] - y[v]
        squares += if_present(difference, difference * difference)
        shared += if_present(difference, splat(1))
    cdef double distance = total(squares) / total(shared)
    if not distance <= target.reach:
        return
    target.reach = 0
    for gap in range(target.n_gaps):
        distances, chosen, place = target.distances + gap * k, target.chosen + gap * k, k
        while search.has_value[gene * search.n_donors + target.samples[gap]] and place and (
            distances[place - 1] > distance
            or (distances[place - 1] == distance and chosen[place - 1] > gene)
        ):
            place -= 1
            if place + 1 < k:
                distances[place + 1], chosen[place + 1] = distances[place], chosen[place]
        if place < k:
            distances[place], chosen[place] = distance, gene
        target.reach = max(target.reach, distances[k - 1])


cdef void offer_within(
    const Search* search, Target* target, float* bounds, Py_ssize_t first, Py_ssize_t size,
    double limit,
) noexcept nogil:
    """Each candidate that is offered has its bound struck out."""
    cdef floats reach = splat_floats(min(limit, target.reach) * 1.000001)
    cdef Py_ssize_t v, j
    cdef unsigned near
    for v in range(ceil_div(size, WIDTH)):
        near = floats_at_least(reach, (<floats*>bounds)[v])
        while near:
            j, near = v * WIDTH + trailing_zeros(near), near & (near - 1)
            if j < size:
                bounds[j] = NAN
                offer(search, target, first + j)
                reach = splat_floats(min(limit, target.reach) * 1.000001)


cdef double likely_reach(const float* bounds, Py_ssize_t size, Py_ssize_t k) noexcept nogil:
    """A bound that a few more than k candidates are within, so that they can be offered first."""
    cdef float least[64]
    cdef Py_ssize_t i, j, n_below
    cdef float found = INFINITY
    for j in range(64):
        least[j] = INFINITY
    for i in range(size // 64):
        for j in range(64):
            least[j] = bounds[i * 64 + j] if bounds[i * 64 + j] < least[j] else least[j]
    for i in range(64):
        n_below = 0
        for j in range(64):
            n_below += least[j] <= least[i]
        found = min(found, least[i]) if n_below >= k + 3 else found
    return found


def pack(
    const double[:, ::1] genes, const double[::1] middle, float[:, :, ::1] panels
):
    """Fill panels that start as zeros. Shifting a sample by its `middle` changes no difference."""
    cdef Py_ssize_t n = middle.shape[0], gene, i
    cdef double value, norm, count
    with nogil:
        for gene in range(genes.shape[0]):
            norm = count = 0
            for i in range(n):
                value = genes[gene, i] - middle[i]
                if value == value:
                    value = value if fabs(value) > 1e-16 else 1e-16  # its square is a normal float
                    panels[gene // PANEL, i, gene % PANEL] = value
                    norm, count = norm + value * value, count + 1
            panels[gene // PANEL, n, gene % PANEL] = norm
            panels[gene // PANEL, n + 1, gene % PANEL] = count


def nearest(
    const double[:, ::1] genes,
    const float[:, :, ::1] panels,
    const Py_ssize_t[::1] hole_bounds,
    const Py_ssize_t[::1] holes,
    const unsigned char[:, ::1] has_value,
    const Py_ssize_t[::1] wanted,
    const Py_ssize_t[::1] gap_bounds,
    const Py_ssize_t[::1] samples,
    double[:, ::1] distances,
    Py_ssize_t[:, ::1] chosen,
):
    """For each gap of up to TARGET_BLOCK genes, the k nearest genes that have that sample.

    The first five arguments are as in `Search`. No value of `genes` is much over 1 in size.
    gap_bounds, samples : wanted[t] lacks samples[gap_bounds[t]:gap_bounds[t + 1]]
    distances, chosen : (len(samples), k); distances start at infinity, and stay so if unfilled
    """
    cdef Py_ssize_t n = panels.shape[1] - 2, n_targets = wanted.shape[0], k = distances.shape[1]
    cdef Search search = Search(
        n, k, genes.shape[0], genes.shape[1], has_value.shape[1], &genes[0, 0], &has_value[0, 0],
        &panels[0, 0, 0], &hole_bounds[0], &holes[0],
    )
    cdef Py_ssize_t stride = min(<Py_ssize_t>STRETCH, panels.shape[0] * PANEL) + WIDTH
    cdef float* bounds = <float*>allocate(TARGETS * (stride + 2 * n) // 2)
    cdef float* own = bounds + TARGETS * stride
    cdef float* squares = own + TARGETS * n
    cdef Target targets[TARGETS]
    cdef float norms[TARGETS]
    cdef floats overlaps[TARGETS * VECTORS]
    cdef const floats* panel
    cdef Py_ssize_t stretch, first, size, at, t, i, gene
    with nogil:
        for t in range(n_targets):
            gene, at = wanted[t], gap_bounds[t]
            targets[t] = Target(
                gene, gap_bounds[t + 1] - at, &samples[at], &distances[at, 0], &chosen[at, 0],
                INFINITY,
            )
            norms[t] = panels[gene // PANEL, n, gene % PANEL]
            for i in range(n):
                own[i * TARGETS + t] = 2 * panels[gene // PANEL, i, gene % PANEL]
                squares[i * TARGETS + t] = own[i * TARGETS + t] * own[i * TARGETS + t] / 4
        for stretch in range(ceil_div(search.n_genes, STRETCH)):
            first = stretch * STRETCH
            size = min(<Py_ssize_t>STRETCH, search.n_genes - first)
            for i in range(ceil_div(size, PANEL)):
                panel = <const floats*>&panels[first // PANEL + i, 0, 0]
                lost_squares(&search, first + i * PANEL, squares, <float*>overlaps)
                for t in range(ceil_div(n_targets, ROWS)):
                    add_products(
                        panel, own + t * ROWS, n, overlaps + t * ROWS * VECTORS,
                        panel + (n + 2) * (VECTORS + t % VECTORS),
                    )
                for t in range(n_targets):
                    write_bounds(
                        &search, panel, wanted[t], norms[t], overlaps + t * VECTORS,
                        <floats*>(bounds + t * stride + i * PANEL),
                    )
            for t in range(n_targets):
                if stretch == 0:
                    offer_within(
                        &search, targets + t, bounds + t * stride, first, size,
                        max(likely_reach(bounds + t * stride, size, k), 0),
                    )
                offer_within(&search, targets + t, bounds + t * stride, first, size, INFINITY)
    release(bounds)
