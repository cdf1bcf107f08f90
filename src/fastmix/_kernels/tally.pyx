"""Streams null statistics into per-feature, pooled and maxT counts, keeping none of them."""

cimport cython
from cpython.mem cimport PyMem_RawFree, PyMem_RawRealloc
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint32_t

import numpy as np

from fastmix._kernels.null_statistics cimport NullStatistics
from fastmix._kernels.rank_table cimport Buckets, RankTable, bucket_of, rank_from, rank_of
from fastmix._kernels.simd cimport (
    LANES, allocate, at_least, bits, ceil_div, equal, ivec, lanes_at_least, prefetch, release,
    splat, trailing_zeros, vec, vmax, vmin,
)
from fastmix._kernels.subset_sums cimport TILE, TILE_VECTORS

cdef enum:
    RANKED_ROWS = 16  # rows ranked together, so that their cache misses overlap


cdef struct Sides:
    # max(first * t, second * t) is |t|, t or -t.
    double first, second


cdef struct Run:
    int64_t start, stop


cdef inline vec extremity(vec statistic, Sides sides) noexcept nogil:
    """-inf is kept for what is undefined, so a statistic stops short of it."""
    return vmax(splat(-1e300), vmax(statistic * sides.first, statistic * sides.second))


cdef void count_own(
    const vec* statistics, Py_ssize_t count, Sides sides, const vec* thresholds,
    ivec* extreme, ivec* defined,
) noexcept nogil:
    cdef ivec reached[TILE_VECTORS]
    cdef ivec seen[TILE_VECTORS]
    cdef vec x
    cdef Py_ssize_t b, v
    for v in range(TILE_VECTORS):
        reached[v], seen[v] = extreme[v], defined[v]
    for b in range(count):
        for v in range(TILE_VECTORS):
            x = statistics[b * TILE_VECTORS + v]
            reached[v] -= at_least(extremity(x, sides), thresholds[v])
            seen[v] -= equal(x, x)
    for v in range(TILE_VECTORS):
        extreme[v], defined[v] = reached[v], seen[v]


cdef void count_pooled(
    const vec* scores, Py_ssize_t count, Sides sides, const vec* ceilings, Buckets table,
    uint32_t* histogram,
) noexcept nogil:
    """histogram[rank] += 1. Undefined values, and lanes whose ceiling is -inf, get rank 0."""
    cdef vec values[RANKED_ROWS * TILE_VECTORS]
    cdef ivec ranks[RANKED_ROWS * TILE_VECTORS]
    cdef Py_ssize_t part, rows, b, v, i
    cdef vec x
    cdef int64_t lows[RANKED_ROWS * TILE]
    cdef int64_t* rank = <int64_t*>ranks
    for part in range(ceil_div(count, RANKED_ROWS)):
        rows = min(<Py_ssize_t>RANKED_ROWS, count - part * RANKED_ROWS)
        for b in range(rows):
            for v in range(TILE_VECTORS):
                x = extremity(scores[(part * RANKED_ROWS + b) * TILE_VECTORS + v], sides)
                x = vmin(vmax(x, splat(-INFINITY)), ceilings[v])
                values[b * TILE_VECTORS + v] = x
                ranks[b * TILE_VECTORS + v] = bucket_of(&table, x)
        # Three short loops keep more cache misses in flight than one long one.
        for i in range(rows * TILE):
            lows[i] = table.first[rank[i]]
            prefetch(table.thresholds + lows[i], 0, 3)
        for i in range(rows * TILE):
            rank[i] = rank_from(&table, (<double*>values)[i], rank[i], lows[i])
        for i in range(rows * TILE):
            histogram[rank[i]] += 1


@cython.final
cdef class Coverage:
    """The thresholds that each relabelling's running maximum reaches, as runs of positions.

    Step-down maxT counts a relabelling against position j if some feature at a position i <= j
    has a null value of rank above j. So each null value covers the positions [i, rank), and the
    count is the union of these runs, which blocks of features can contribute in any order.
    Within a block features come by position, so only record values need a look.
    """
    cdef Buckets table
    cdef Py_ssize_t n_positions, n_closed, capacity
    cdef Run* open_runs
    cdef double* needed  # the least value that would lengthen each open run
    cdef Run* closed
    cdef bint out_of_memory

    def __cinit__(self, RankTable ranks, Py_ssize_t n_relabellings):
        self.table, self.n_positions = ranks.buckets, ranks.size
        self.open_runs = <Run*>allocate(3 * n_relabellings)
        self.needed = <double*>(self.open_runs + n_relabellings)
        cdef Py_ssize_t b
        for b in range(n_relabellings):
            self.needed[b] = -INFINITY

    def __dealloc__(self):
        release(self.open_runs)
        PyMem_RawFree(self.closed)

    cdef void close(self, Py_ssize_t b) noexcept nogil:
        """File the open run of relabelling b, on an axis that has room for all relabellings."""
        cdef Run run = self.open_runs[b]
        cdef void* grown
        if run.start == run.stop:
            return
        if self.n_closed == self.capacity:
            grown = PyMem_RawRealloc(self.closed, (2 * self.capacity + 2048) * sizeof(Run))
            if grown == NULL:
                self.out_of_memory = True
                return
            self.closed, self.capacity = <Run*>grown, 2 * self.capacity + 2048
        self.closed[self.n_closed].start = b * (self.n_positions + 1) + run.start
        self.closed[self.n_closed].stop = b * (self.n_positions + 1) + run.stop
        self.n_closed += 1

    cdef void cover(
        self, const vec* scores, Py_ssize_t first, Py_ssize_t count, Sides sides,
        const vec* thresholds, const Py_ssize_t* positions, Py_ssize_t width,
    ) noexcept nogil:
        cdef vec values[TILE_VECTORS]
        cdef Py_ssize_t b, v, j
        cdef unsigned records
        cdef double value
        cdef Run* run
        for b in range(first, first + count):
            records = 0
            for v in range(TILE_VECTORS):
                values[v] = extremity(scores[(b - first) * TILE_VECTORS + v], sides)
                records |= lanes_at_least(
                    values[v], vmax(thresholds[v], splat(self.needed[b]))
                ) << (v * LANES)
            records &= (1u << width) - 1
            while records:
                j = trailing_zeros(records)
                records &= records - 1
                value, run = (<double*>values)[j], self.open_runs + b
                if value >= self.needed[b]:
                    if positions[j] > run.stop:
                        self.close(b)
                        run.start = positions[j]
                    run.stop = rank_of(&self.table, value)
                    self.needed[b] = self.table.thresholds[run.stop]

    cdef object finish(self, Py_ssize_t n_relabellings):
        cdef Py_ssize_t i
        for i in range(n_relabellings):
            self.close(i)
        if self.out_of_memory:
            raise MemoryError()
        result = np.empty((2, self.n_closed), dtype=np.int64)
        cdef int64_t[:, ::1] runs = result
        for i in range(self.n_closed):
            runs[0, i], runs[1, i] = self.closed[i].start, self.closed[i].stop
        return result


def count(
    NullStatistics null,
    const Py_ssize_t[::1] features,
    tuple signs,
    const double[::1] thresholds,
    int64_t[::1] extreme,
    int64_t[::1] defined,
    RankTable ranks=None,
    uint32_t[::1] histogram=None,
    const Py_ssize_t[::1] positions=None,
):
    """Add one batch of relabellings, for some columns of a block, to the counts.

    signs : (1, -1) for |t|, (1, 1) for t, (-1, -1) for -t
    features : the columns; in order of position if `positions` is given
    thresholds, extreme, defined, positions : one entry for each column of the block
    extreme, defined : incremented where a statistic reaches its threshold, and where it exists
    histogram : (ranks.size + 1,), incremented at the rank of each score
    positions : where each feature's own score is in `ranks`

    With `positions`, returns the starts and stops of the runs that `Coverage` describes.
    """
    cdef Sides sides = Sides(signs[0], signs[1])
    cdef Py_ssize_t size = null.batch.size, tile, width, part, first, rows, j, v
    cdef bint pools = histogram is not None, steps_down = positions is not None
    cdef Coverage coverage = Coverage(ranks, size) if steps_down else None
    cdef const Py_ssize_t* columns
    cdef Py_ssize_t places[TILE]
    cdef vec own[TILE_VECTORS]
    cdef vec shared[TILE_VECTORS]
    cdef vec ceilings[TILE_VECTORS]
    cdef ivec reached[TILE_VECTORS]
    cdef ivec seen[TILE_VECTORS]
    with nogil:
        for tile in range(ceil_div(features.shape[0], TILE)):
            columns = &features[tile * TILE]
            width = min(<Py_ssize_t>TILE, features.shape[0] - tile * TILE)
            null.load(columns, width)
            for v in range(TILE_VECTORS):
                own[v] = shared[v] = ceilings[v] = splat(-INFINITY)
                reached[v] = seen[v] = bits(splat(0))
            for j in range(width):
                (<double*>own)[j] = thresholds[columns[j]]
                (<double*>ceilings)[j] = INFINITY
                if steps_down:
                    places[j] = positions[columns[j]]
                    (<double*>shared)[j] = ranks.buckets.thresholds[places[j]]
            for part in range(ceil_div(size, null.stretch)):
                first = part * null.stretch
                rows = min(null.stretch, size - first)
                null.compute(first, rows)
                count_own(null.statistics, rows, sides, own, reached, seen)
                if pools:
                    count_pooled(null.scores, rows, sides, ceilings, ranks.buckets, &histogram[0])
                if steps_down:
                    coverage.cover(null.scores, first, rows, sides, shared, places, width)
            for j in range(width):
                extreme[columns[j]] += (<int64_t*>reached)[j]
                defined[columns[j]] += (<int64_t*>seen)[j]
    return coverage.finish(size) if steps_down else None


def add_ranks(RankTable ranks, const double[::1] values, uint32_t[::1] histogram):
    """histogram[rank] += 1 for each stored value. Rank 0 is left meaningless."""
    cdef Py_ssize_t n_rows = values.shape[0] // TILE, i
    cdef vec ceilings[TILE_VECTORS]
    cdef vec rest[TILE_VECTORS]
    with nogil:
        for i in range(TILE_VECTORS):
            ceilings[i], rest[i] = splat(INFINITY), splat(-INFINITY)
        for i in range(n_rows * TILE, values.shape[0]):
            (<double*>rest)[i % TILE] = values[i]
        count_pooled(<vec*>&values[0], n_rows, Sides(1, 1), ceilings, ranks.buckets, &histogram[0])
        count_pooled(rest, 1, Sides(1, 1), ceilings, ranks.buckets, &histogram[0])
