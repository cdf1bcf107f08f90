"""Passes along the rows of a block, for preprocessing."""

from libc.math cimport INFINITY, NAN, isfinite, isnan, sqrt

from fastmix._kernels.matrix cimport Matrix, Span, piece, span
from fastmix._kernels.moments cimport if_present
from fastmix._kernels.simd cimport (
    LANES, ceil_div, lane, load_some, splat, total, vabs, vec, vmax, vmin,
)

cdef enum:
    TILE_ROWS = 8
    TILE_COLUMNS = 512


def copy_with_range(Matrix X, double[:, ::1] out):
    """Write X to `out`, and return its range without NaN: (inf, -inf) if there is nothing else."""
    cdef vec low = splat(INFINITY), high = splat(-INFINITY), x
    cdef Py_ssize_t band, tile, i, v
    cdef Span rows, columns
    with nogil:
        for band in range(ceil_div(X.n_samples, TILE_ROWS)):
            rows = piece(span(0, X.n_samples), band, TILE_ROWS)
            for tile in range(ceil_div(X.n_features, TILE_COLUMNS)):
                columns = piece(span(0, X.n_features), tile, TILE_COLUMNS)
                X.read(rows, columns, &out[rows.start, columns.start], X.n_features)
                for i in range(rows.start, rows.start + rows.size):
                    for v in range(ceil_div(columns.size, LANES)):
                        x = load_some(&out[i, columns.start + v * LANES], columns.size - v * LANES)
                        low, high = vmin(x, low), vmax(x, high)
    cdef double least = INFINITY, greatest = -INFINITY
    for v in range(LANES):
        least, greatest = min(least, lane(low, v)), max(greatest, lane(high, v))
    return least, greatest


cdef struct Sums:
    vec count, first, second, largest


cdef inline void add_deviations(Sums* sums, vec x) noexcept nogil:
    cdef vec present = if_present(x, x)
    sums.count += if_present(x, splat(1))
    sums.first += present
    sums.second += present * present
    sums.largest = vmax(vabs(present), sums.largest)


cdef inline Sums sums_about(
    const double* row, Py_ssize_t size, double origin, double shift
) noexcept nogil:
    """Of (row - origin) - shift, without NaN."""
    cdef Sums sums = Sums(splat(0), splat(0), splat(0), splat(0))
    cdef vec rest = splat(NAN)
    cdef Py_ssize_t j, n_whole = size // LANES
    for j in range(n_whole):
        add_deviations(&sums, (<const vec*>row)[j] - origin - shift)
    for j in range(size - n_whole * LANES):
        (<double*>&rest)[j] = row[n_whole * LANES + j]
    add_deviations(&sums, rest - origin - shift)
    return sums


def standardise_rows(double[:, ::1] block):
    """In place, with the n - 1 divisor. False if a row's squares overflow or underflow."""
    cdef Py_ssize_t size = block.shape[1], i, j
    cdef double origin, mean, deviation, multiplier
    cdef double* row
    cdef bint is_in_range = True
    cdef Sums sums
    with nogil:
        for i in range(block.shape[0]):
            # About one of the row's own values, so that a constant row becomes exactly zero.
            row, j = &block[i, 0], 0
            while j < size - 1 and isnan(row[j]):
                j += 1
            origin = row[j]
            sums = sums_about(row, size, origin, 0)
            mean = total(sums.first) / max(total(sums.count), 1)
            sums = sums_about(row, size, origin, mean)
            deviation = sqrt(total(sums.second) / max(total(sums.count) - 1, 1))
            is_in_range &= isfinite(mean) and isfinite(deviation)
            is_in_range &= deviation >= 1e-150 or total(sums.largest) == 0
            multiplier = 1 / deviation if deviation > 0 else 1
            for j in range(size):
                row[j] = (row[j] - origin - mean) * multiplier
    return is_in_range
