"""Fills gaps from the nearest genes, by mean squared difference over the samples that both have.

With 0 for a gap, the sum of squared differences is x'x + y'y - 2 x'y, less each gene's squares
where the other has a gap. That is found in single precision, less a bound on its error, and so
only rules genes out. The distances of the few that remain are summed directly, in double.
Distance is symmetric, so most bounds serve both of their genes.
"""

from libc.math cimport INFINITY, NAN, fabs

from fastmix._kernels.matrix cimport Span, piece, span
from fastmix._kernels.moments cimport if_present
from fastmix._kernels.simd cimport (
    LANES, REGISTERS, allocate, ceil_div, floats, floats_at_least, one_if_not_zero, prefetch,
    release, round_up, splat, splat_floats, total, trailing_zeros, vec,
)
from fastmix._kernels.team cimport add, claim, give_way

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
    # The rest have an entry for each gene, or for each gap.
    const Py_ssize_t* columns  # in X
    const Py_ssize_t* gap_bounds  # gene j is to be filled at gap_bounds[j]:gap_bounds[j + 1] of:
    const Py_ssize_t* samples
    double* distances  # (gaps, k), each row ascending
    Py_ssize_t* chosen  # (gaps, k), as columns
    float* reaches  # no farther gene can enter any of its lists; NaN if it has none
    Py_ssize_t* locks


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


cdef double distance_between(const Search* search, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef const vec* x = <const vec*>(search.genes + a * search.gene_size)
    cdef const vec* y = <const vec*>(search.genes + b * search.gene_size)
    cdef vec squares = splat(0), shared = splat(0), difference
    cdef Py_ssize_t v
    for v in range(search.gene_size // LANES):
        difference = x[v] - y[v]
        squares += if_present(difference, difference * difference)
        shared += if_present(difference, splat(1))
    return total(squares) / total(shared)


cdef void offer(const Search* search, Py_ssize_t target, Py_ssize_t gene) noexcept nogil:
    """Of equally near genes the first in X is kept, so the order of offers does not matter."""
    cdef double distance = distance_between(search, target, gene), reach = 0
    cdef Py_ssize_t k = search.k, column = search.columns[gene], gap, place
    cdef double* distances
    cdef Py_ssize_t* chosen
    # A reach only shrinks, so one that another thread is changing lets too many through at worst.
    if not <float>distance <= search.reaches[target]:
        return
    while not claim(search.locks + target, 0):
        give_way()
    for gap in range(search.gap_bounds[target], search.gap_bounds[target + 1]):
        distances, chosen, place = search.distances + gap * k, search.chosen + gap * k, k
        while search.has_value[gene * search.n_donors + search.samples[gap]] and place and (
            distances[place - 1] > distance
            or (distances[place - 1] == distance and chosen[place - 1] > column)
        ):
            place -= 1
            if place + 1 < k:
                distances[place + 1], chosen[place + 1] = distances[place], chosen[place]
        if place < k:
            distances[place], chosen[place] = distance, column
        reach = max(reach, distances[k - 1])
    search.reaches[target] = reach * 1.000001
    add(search.locks + target, -1)


cdef void offer_within(
    const Search* search, Py_ssize_t target, float* bounds, Span candidates, double limit
) noexcept nogil:
    """Each candidate that is offered has its bound struck out."""
    cdef floats reach = splat_floats(min(limit, search.reaches[target]))
    cdef Py_ssize_t v, j
    cdef unsigned near
    for v in range(ceil_div(candidates.size, WIDTH)):
        near = floats_at_least(reach, (<floats*>bounds)[v])
        while near:
            j, near = v * WIDTH + trailing_zeros(near), near & (near - 1)
            if j < candidates.size:
                bounds[j] = NAN
                offer(search, target, candidates.start + j)
                reach = splat_floats(min(limit, search.reaches[target]))


cdef void offer_back(
    const Search* search, Py_ssize_t gene, const float* bounds, Span targets
) noexcept nogil:
    """Offer one gene to those targets that may want it. There are whole vectors of them."""
    cdef const floats* reaches = <const floats*>(search.reaches + targets.start)
    cdef Py_ssize_t v
    cdef unsigned near
    for v in range(targets.size // WIDTH):
        near = floats_at_least(reaches[v], (<const floats*>bounds)[v])
        while near:
            offer(search, targets.start + v * WIDTH + trailing_zeros(near), gene)
            near &= near - 1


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
    const Py_ssize_t[::1] columns,
    const Py_ssize_t[::1] gap_bounds,
    const Py_ssize_t[::1] samples,
    double[:, ::1] distances,
    Py_ssize_t[:, ::1] chosen,
    float[::1] reaches,
    Py_ssize_t[::1] locks,
    Py_ssize_t lag,
    Py_ssize_t first,
):
    """One block's part in finding, for each gap, the k nearest genes that have that sample.

    The arrays are as in `Search`. No value of `genes` is much over 1 in size. Distances, and the
    reaches of the genes with gaps, start at infinity; distances stay so if unfilled.

    The genes with gaps come last. Each block of them, from a `first` that TARGET_BLOCK divides,
    searches only to `lag` blocks beyond itself. Later blocks offer it their genes, by which time
    it has finished on its own thread and is choosy.
    """
    cdef Py_ssize_t n = panels.shape[1] - 2, k = distances.shape[1]
    cdef Search search = Search(
        n, k, genes.shape[0], genes.shape[1], has_value.shape[1], &genes[0, 0], &has_value[0, 0],
        &panels[0, 0, 0], &hole_bounds[0], &holes[0], &columns[0], &gap_bounds[0], &samples[0],
        &distances[0, 0], &chosen[0, 0], &reaches[0], &locks[0],
    )
    cdef Span searched = span(0, min(search.n_genes, first + (1 + lag) * TARGETS)), stretch, earlier
    cdef Py_ssize_t n_targets = min(<Py_ssize_t>TARGETS, search.n_genes - first)
    cdef Py_ssize_t stride = min(<Py_ssize_t>STRETCH, round_up(searched.size, PANEL)) + WIDTH
    cdef float* bounds = <float*>allocate(TARGETS * (stride + 2 * n) // 2)
    cdef float* own = bounds + TARGETS * stride
    cdef float* squares = own + TARGETS * n
    cdef float* row
    cdef float norms[TARGETS]
    cdef floats overlaps[TARGETS * VECTORS]
    cdef const floats* panel
    cdef Py_ssize_t number, t, i, gene
    with nogil:
        for t in range(n_targets):
            gene = first + t
            norms[t] = panels[gene // PANEL, n, gene % PANEL]
            for i in range(n):
                own[i * TARGETS + t] = 2 * panels[gene // PANEL, i, gene % PANEL]
                squares[i * TARGETS + t] = own[i * TARGETS + t] * own[i * TARGETS + t] / 4
        for number in range(ceil_div(searched.size, STRETCH)):
            stretch = piece(searched, number, STRETCH)
            earlier = span(stretch.start, min(stretch.size, first - lag * TARGETS - stretch.start))
            for i in range(ceil_div(stretch.size, PANEL)):
                panel = <const floats*>&panels[stretch.start // PANEL + i, 0, 0]
                lost_squares(&search, stretch.start + i * PANEL, squares, <float*>overlaps)
                for t in range(ceil_div(n_targets, ROWS)):
                    add_products(
                        panel, own + t * ROWS, n, overlaps + t * ROWS * VECTORS,
                        panel + (n + 2) * (VECTORS + t % VECTORS),
                    )
                for t in range(n_targets):
                    write_bounds(
                        &search, panel, first + t, norms[t], overlaps + t * VECTORS,
                        <floats*>(bounds + t * stride + i * PANEL),
                    )
            for t in range(n_targets):
                gene, row = first + t, bounds + t * stride
                offer_back(&search, gene, row, earlier)
                if gap_bounds[gene] == gap_bounds[gene + 1]:
                    continue
                if number == 0:
                    offer_within(
                        &search, gene, row, stretch, max(likely_reach(row, stretch.size, k), 0)
                    )
                offer_within(&search, gene, row, stretch, INFINITY)
    release(bounds)
