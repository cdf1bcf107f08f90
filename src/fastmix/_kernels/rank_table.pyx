"""Ranks a value among many sorted thresholds with one lookup and one vector comparison."""

cimport cython
from libc.math cimport NAN, ceil, log2
from libc.string cimport memcpy

from fastmix._kernels.simd cimport allocate, integer_lane, release

cdef enum:
    OCTAVES = 4


@cython.final
cdef class RankTable:
    """Buckets are evenly spaced up to `scale`, and double in width with each further octave.

    thresholds : ascending, without NaN
    scale : positive; their typical magnitude makes ranking fastest
    """

    def __cinit__(self, const double[::1] thresholds, double scale):
        self.size = thresholds.shape[0]
        # About a quarter of a vector of thresholds to a bucket.
        cdef int octave_bits = min(<int>ceil(log2(2.0 * self.size / LANES + 1)), 19)
        cdef Py_ssize_t reach = (OCTAVES << octave_bits) + 1, i, bucket
        cdef Buckets* table = &self.buckets
        table.scale, table.top, table.shift = scale, scale * (1 << OCTAVES), 52 - octave_bits
        table.thresholds = allocate(self.size + LANES)
        memcpy(table.thresholds, &thresholds[0], self.size * sizeof(double))
        for i in range(LANES):
            table.thresholds[self.size + i] = NAN
        self.storage = <int32_t*>allocate(reach + 1)
        table.first = self.storage + reach
        for i in range(self.size):
            table.first[integer_lane(bucket_of(table, splat(thresholds[i])), 0) + 1] += 1
        for bucket in range(-reach, reach):
            table.first[bucket + 1] += table.first[bucket]

    def __dealloc__(self):
        release(self.buckets.thresholds)
        release(self.storage)
