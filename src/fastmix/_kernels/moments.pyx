"""Counts, means and sums of squares of every feature within groups of samples."""

from libc.float cimport DBL_MAX
from libc.string cimport memset

from fastmix._kernels.matrix cimport Matrix, span
from fastmix._kernels.simd cimport (
    LANES, STRIP, allocate, equal, release, splat, store_some, vec, where,
)

MISSING = HAS_MISSING
INFINITE = HAS_INFINITE

cdef enum:
    WIDTH = STRIP * LANES


cdef inline void summarise(
    const vec* tile, const Py_ssize_t* members, Py_ssize_t size, bint has_missing,
    vec* count_out, vec* mean_out, vec* squares_out,
) noexcept nogil:
    """Two passes over one group. Summing about its first value keeps a constant exact."""
    cdef vec anchor[STRIP]
    cdef vec count[STRIP]
    cdef vec mean[STRIP]
    cdef vec squares[STRIP]
    cdef vec x, deviation
    cdef Py_ssize_t i, v
    for v in range(STRIP):
        anchor[v], mean[v], squares[v] = splat(-DBL_MAX), splat(0), splat(0)
        count[v] = splat(0 if has_missing else size)
    for i in range(size - 1 if has_missing else min(size - 1, 0), -1, -1):
        for v in range(STRIP):
            x = tile[members[i] * STRIP + v]
            anchor[v] = where(equal(x, x), x, anchor[v])
    for i in range(size):
        for v in range(STRIP):
            x = tile[members[i] * STRIP + v]
            if has_missing:
                count[v] += if_present(x, splat(1))
                mean[v] += if_present(x, x - anchor[v])
            else:
                mean[v] += x - anchor[v]
    for v in range(STRIP):
        mean[v] = anchor[v] + mean[v] / count[v]
    for i in range(size):
        for v in range(STRIP):
            x = tile[members[i] * STRIP + v]
            deviation = if_present(x, x - mean[v]) if has_missing else x - mean[v]
            squares[v] += deviation * deviation
    for v in range(STRIP):
        count_out[v], mean_out[v] = count[v], mean[v]
        squares_out[v] += squares[v]


cdef inline void store(double* target, const vec* source, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(STRIP):
        store_some(target + v * LANES, source[v], width - v * LANES)


def group_moments(
    Matrix X,
    const Py_ssize_t[::1] members,
    const Py_ssize_t[::1] bounds,
    double[::1] origin,
    double[::1] unit,
    double[:, :] count,
    double[:, :] mean,
    double[:, :] squares,
):
    """Moments of (X - origin) / unit, leaving NaN out. Returns the flags MISSING and INFINITE.

    members, bounds : group k is the samples members[bounds[k]:bounds[k + 1]]; groups may overlap
    origin, unit : (n_features,), written
    count, mean : (n_groups, n_features) with contiguous rows, written; count may be None
    squares : (n_groups / m, n_features), written: about each group's mean, added over m groups
    """
    cdef Py_ssize_t n_groups = mean.shape[0], pooled = n_groups // squares.shape[0]
    cdef Py_ssize_t t, first, width, k, size
    cdef bint wants_count = count is not None
    cdef int found = 0, in_tile
    cdef const Py_ssize_t* group
    cdef vec origins[STRIP]
    cdef vec units[STRIP]
    cdef vec counts[STRIP]
    cdef vec means[STRIP]
    cdef vec sums[STRIP]
    cdef vec* tile = <vec*>allocate(X.n_samples * WIDTH)
    with nogil:
        for t in range((X.n_features + WIDTH - 1) // WIDTH):
            first = t * WIDTH
            width = min(<Py_ssize_t>WIDTH, X.n_features - first)
            X.read(span(0, X.n_samples), span(first, width), <double*>tile, WIDTH)
            in_tile = rescale_tile(tile, X.n_samples, STRIP, True, origins, units)
            found |= in_tile
            store(&origin[first], origins, width)
            store(&unit[first], units, width)
            for k in range(n_groups):
                if k % pooled == 0:
                    memset(sums, 0, sizeof(sums))
                group, size = &members[0] + bounds[k], bounds[k + 1] - bounds[k]
                if in_tile:
                    summarise(tile, group, size, True, counts, means, sums)
                else:
                    summarise(tile, group, size, False, counts, means, sums)
                store(&mean[k, first], means, width)
                store(&squares[k // pooled, first], sums, width)
                if wants_count:
                    store(&count[k, first], counts, width)
    release(tile)
    return found
