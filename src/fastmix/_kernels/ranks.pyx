"""Ranks within each feature, by a sorting network that sorts a vector of features at once."""

from libc.math cimport INFINITY, NAN

from fastmix._kernels.matrix cimport Matrix, span
from fastmix._kernels.simd cimport (
    LANES, allocate, ceil_div, equal, ivec, less, release, splat, store_some, vec, where,
)


cdef inline void order_pair(vec* keys, vec* samples, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef vec a = keys[i], b = keys[j], first = samples[i], second = samples[j]
    cdef ivec swaps = less(b, a)
    keys[i], keys[j] = where(swaps, b, a), where(swaps, a, b)
    samples[i], samples[j] = where(swaps, second, first), where(swaps, first, second)


cdef void sort_lanes(vec* keys, vec* samples, Py_ssize_t n) noexcept nogil:
    """Batcher's merge exchange (Knuth, algorithm 5.2.2M)."""
    cdef Py_ssize_t top = 1, bit, merge, wanted, gap, i, k
    while 2 * top < n:
        top *= 2
    bit = top
    while bit > 0:
        merge, wanted, gap = top, 0, bit
        while True:
            # i runs through the positions that have `wanted` at this bit.
            k, i = 0, wanted
            while i + gap < n:
                order_pair(keys, samples, i, i + gap)
                k += 1
                i = k + (k & -bit) + wanted
            if merge == bit:
                break
            gap, merge, wanted = merge - bit, merge // 2, bit
        bit //= 2


def midranks(Matrix X, double[:, ::1] out):
    """Ranks from 1 among a feature's finite values; ties share their mean, and NaN stays NaN."""
    cdef Py_ssize_t n = X.n_samples, tile, width, i, j
    cdef vec* keys = <vec*>allocate(4 * n * LANES)
    cdef vec* samples = keys + n
    cdef vec* first_tied = samples + n
    cdef vec* ranks = first_tied + n
    cdef vec last_tied, rank
    with nogil:
        for tile in range(ceil_div(X.n_features, LANES)):
            width = min(<Py_ssize_t>LANES, X.n_features - tile * LANES)
            X.read(span(0, n), span(tile * LANES, width), <double*>keys, LANES)
            for i in range(n):
                keys[i] = where(equal(keys[i], keys[i]), keys[i], splat(INFINITY))
                samples[i] = splat(i)
            sort_lanes(keys, samples, n)
            for i in range(1, n):
                first_tied[i] = where(equal(keys[i], keys[i - 1]), first_tied[i - 1], splat(i))
            last_tied = splat(n - 1)
            for i in range(n - 1, -1, -1):
                if i + 1 < n:
                    last_tied = where(equal(keys[i], keys[i + 1]), last_tied, splat(i))
                rank = (first_tied[i] + last_tied) * 0.5 + 1.0
                rank = where(less(keys[i], splat(INFINITY)), rank, splat(NAN))
                for j in range(LANES):
                    (<double*>(ranks + <Py_ssize_t>(<double*>(samples + i))[j]))[j] = (
                        (<double*>&rank)[j]
                    )
            for i in range(n):
                store_some(&out[i, tile * LANES], ranks[i], width)
    release(keys)
