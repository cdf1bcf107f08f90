"""Sums of a tile of features over each class of each relabelling.

Samples are taken in groups of four. The 16 subset sums of a group are tabulated once per tile,
and a class sum is then one lookup per group: a quarter of a matrix product's work.
"""

cimport cython
from libc.stdint cimport int32_t

from fastmix._kernels.simd cimport allocate, ceil_div, release, round_up, splat

cdef enum:
    PASS_VECTORS = 2  # with BUNDLE rows, 8 accumulators


cdef inline void tabulate(const vec* samples, Py_ssize_t n_groups, vec* table) noexcept nogil:
    """table[group, subset, :] = the sum of the samples whose bits are set in `subset`."""
    cdef vec sums[16]
    cdef Py_ssize_t group, v, bit, subset
    for group in range(n_groups):
        for v in range(TILE_VECTORS):
            sums[0] = splat(0)
            for bit in range(4):
                for subset in range(1 << bit):
                    sums[(1 << bit) + subset] = (
                        sums[subset] + samples[(4 * group + bit) * TILE_VECTORS + v]
                    )
            for subset in range(16):
                table[(16 * group + subset) * TILE_VECTORS + v] = sums[subset]


cdef inline void look_up(
    const double* table, const uint32_t* entries, Py_ssize_t n_groups, bint adds, vec* out
) noexcept nogil:
    """One bundle of rows, for PASS_VECTORS of the tile's vectors."""
    cdef vec sums[BUNDLE][PASS_VECTORS]
    cdef Py_ssize_t group, row, v
    cdef const vec* entry
    cdef size_t offsets
    for row in range(BUNDLE):
        for v in range(PASS_VECTORS):
            sums[row][v] = out[row * TILE_VECTORS + v] if adds else splat(0)
    for group in range(n_groups):
        offsets = entries[group]
        for row in range(BUNDLE):
            entry = <const vec*>(table + group * 16 * TILE + (offsets >> 8 * row & 255))
            for v in range(PASS_VECTORS):
                sums[row][v] += entry[v]
    for row in range(BUNDLE):
        for v in range(PASS_VECTORS):
            out[row * TILE_VECTORS + v] = sums[row][v]


@cython.final
cdef class Relabellings:
    """A batch of relabellings, encoded once and then shared by all threads.

    codes : (size, n_samples), the class of each sample
    n_classes : classes 1 .. n_classes - 1 are summed, one row each; class 0 is the remainder
    values : for a numeric outcome, the number that each code stands for
    """

    def __cinit__(
        self, const int32_t[:, ::1] codes, Py_ssize_t n_classes, const double[::1] values=None
    ):
        self.size, self.n_samples = codes.shape[0], codes.shape[1]
        self.n_subsets = n_classes - 1 if values is None else 1
        self.n_groups = ceil_div(self.n_samples, 4)
        cdef Py_ssize_t n_rows = round_up(self.size * self.n_subsets, BUNDLE)
        cdef Py_ssize_t b, i, k, row, group, bit
        cdef uint32_t* entry
        cdef uint32_t subset
        if values is not None:
            self.outcomes = allocate(n_rows * self.n_samples)
            with nogil:
                for b in range(self.size):
                    for i in range(self.n_samples):
                        self.outcomes[b * self.n_samples + i] = values[codes[b, i]]
            return
        # entries[bundle, group] has a byte for each row: its subset's offset in the group's table.
        self.entries = <uint32_t*>allocate(ceil_div(n_rows * self.n_groups, 8))
        with nogil:
            for row in range(self.size * self.n_subsets):
                b, k = row // self.n_subsets, row % self.n_subsets + 1
                entry = self.entries + row // BUNDLE * self.n_groups
                for group in range(self.n_groups):
                    subset = 0
                    for bit in range(4):
                        if 4 * group + bit < self.n_samples:
                            subset |= <int>(codes[b, 4 * group + bit] == k) << bit
                    entry[group] |= subset * TILE << 8 * (row % BUNDLE)

    def __dealloc__(self):
        release(self.entries)
        release(self.outcomes)

    cdef void sum_subsets(
        self, const vec* tile, Py_ssize_t first, Py_ssize_t count, vec* table, vec* sums
    ) noexcept nogil:
        """sums[relabelling - first, class - 1, :], for `first` a multiple of BUNDLE."""
        cdef Py_ssize_t n_chunks = ceil_div(self.n_groups, TABLE_GROUPS)
        cdef Py_ssize_t chunk, group, n_groups, bundle, part
        cdef const uint32_t* entries
        cdef const double* columns
        cdef vec* out
        for chunk in range(n_chunks):
            group = chunk * self.n_groups // n_chunks
            n_groups = (chunk + 1) * self.n_groups // n_chunks - group
            tabulate(tile + 4 * group * TILE_VECTORS, n_groups, table)
            entries = self.entries + first // BUNDLE * self.n_subsets * self.n_groups + group
            for bundle in range(ceil_div(count * self.n_subsets, BUNDLE)):
                for part in range(TILE_VECTORS // PASS_VECTORS):
                    columns = <const double*>(table + part * PASS_VECTORS)
                    out = sums + bundle * BUNDLE * TILE_VECTORS + part * PASS_VECTORS
                    if chunk == 0:
                        look_up(columns, entries, n_groups, False, out)
                    else:
                        look_up(columns, entries, n_groups, True, out)
                entries += self.n_groups

    cdef void sum_products(
        self, const vec* tile, Py_ssize_t first, Py_ssize_t count, bint squared, vec* sums
    ) noexcept nogil:
        """sums[relabelling - first, :] = the sum of x y, or of x y^2, for a numeric outcome."""
        cdef vec products[BUNDLE][PASS_VECTORS]
        cdef Py_ssize_t n = self.n_samples, bundle, part, row, v, i
        cdef const double* outcomes
        cdef double y
        for bundle in range(ceil_div(count, BUNDLE)):
            outcomes = self.outcomes + (first + bundle * BUNDLE) * n
            for part in range(TILE_VECTORS // PASS_VECTORS):
                for row in range(BUNDLE):
                    for v in range(PASS_VECTORS):
                        products[row][v] = splat(0)
                for i in range(n):
                    for row in range(BUNDLE):
                        y = outcomes[row * n + i]
                        y = y * y if squared else y
                        for v in range(PASS_VECTORS):
                            products[row][v] += tile[i * TILE_VECTORS + part * PASS_VECTORS + v] * y
                for row in range(BUNDLE):
                    for v in range(PASS_VECTORS):
                        sums[
                            (bundle * BUNDLE + row) * TILE_VECTORS + part * PASS_VECTORS + v
                        ] = products[row][v]
