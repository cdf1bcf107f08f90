cimport cython
from libc.stdint cimport int32_t, int64_t

from fastmix._kernels.simd cimport (
    LANES, bits, integer_lane, ivec, lanes_at_least, less, splat, trailing_zeros, vabs, vec, vmin,
)


cdef struct Buckets:
    double* thresholds  # ascending, followed by LANES of NaN
    int32_t* first  # first[bucket] = the number of thresholds in lower buckets
    double scale, top
    int shift


cdef inline ivec bucket_of(const Buckets* table, vec value) noexcept nogil:
    """Monotone in the value: the leading bits of |value| + scale, with the value's sign."""
    cdef vec magnitude = vmin(vabs(value) + table.scale, splat(table.top))
    return ((bits(magnitude) - bits(splat(table.scale))) >> table.shift) ^ less(value, splat(0))


cdef inline Py_ssize_t rank_from(
    const Buckets* table, double value, int64_t bucket, Py_ssize_t low
) noexcept nogil:
    """The number of thresholds that are at most `value`, given low = table.first[bucket]."""
    cdef Py_ssize_t high, middle
    cdef int passed = trailing_zeros(
        ~lanes_at_least(splat(value), (<const vec*>(table.thresholds + low))[0])
    )
    if passed < LANES:
        return low + passed
    high = table.first[bucket + 1]
    while low < high:
        middle = (low + high) // 2
        if table.thresholds[middle] <= value:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline Py_ssize_t rank_of(const Buckets* table, double value) noexcept nogil:
    cdef int64_t bucket = integer_lane(bucket_of(table, splat(value)), 0)
    return rank_from(table, value, bucket, table.first[bucket])


@cython.final
cdef class RankTable:
    cdef readonly Py_ssize_t size
    cdef Buckets buckets
    cdef int32_t* storage
