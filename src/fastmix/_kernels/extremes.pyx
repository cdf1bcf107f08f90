"""The least and greatest value of a matrix, found while it is converted."""

from libc.math cimport INFINITY

from fastmix._kernels.matrix cimport Matrix, Span, piece, span
from fastmix._kernels.simd cimport LANES, ceil_div, lane, load_some, splat, vec, vmax, vmin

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
