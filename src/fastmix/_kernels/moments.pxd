from libc.float cimport DBL_MAX, DBL_MIN

from fastmix._kernels.simd cimport (
    LANES, bits, equal, from_bits, lanes_at_least, splat, total, vec, vmax, vmin, where,
)


cdef enum:
    HAS_MISSING = 1
    HAS_INFINITE = 2


cdef inline int rescale_tile(
    vec* tile, Py_ssize_t n_samples, Py_ssize_t n_vectors, bint shift, vec* origin, vec* unit
) noexcept nogil:
    """Rewrite a (n_samples, n_vectors <= 8) tile as (x - origin) / unit, and say what it holds.

    The origin is the feature's largest value (0 without `shift`) and the unit a power of two
    near its range. So a large offset costs no digits, and squares stay in range at any scale.
    """
    cdef vec high[8]
    cdef vec low[8]
    cdef vec probe[8]
    cdef vec x, extent
    cdef Py_ssize_t i, v
    cdef int found = 0
    for v in range(n_vectors):
        high[v], low[v], probe[v] = splat(-DBL_MAX), splat(DBL_MAX), splat(0)
    for i in range(n_samples):
        for v in range(n_vectors):
            x = tile[i * n_vectors + v]
            high[v], low[v] = vmax(x, high[v]), vmin(x, low[v])
            probe[v] += x * 0.0
    for v in range(n_vectors):
        if total(probe[v]) != 0:
            found |= HAS_MISSING
        extent = vmax(high[v], -low[v])
        if lanes_at_least(splat(DBL_MAX), extent) != (1u << LANES) - 1:
            found |= HAS_INFINITE
        if shift:
            extent = high[v] - low[v]
        else:
            high[v] = splat(0)
        extent = vmin(vmax(extent, splat(DBL_MIN)), splat(DBL_MAX / 2))
        origin[v], unit[v] = high[v], from_bits(bits(extent) & bits(splat(DBL_MAX * 2)))
        low[v] = splat(1) / unit[v]
    for i in range(n_samples):
        for v in range(n_vectors):
            tile[i * n_vectors + v] = (tile[i * n_vectors + v] - high[v]) * low[v]
    return found


cdef inline vec if_present(vec x, vec value) noexcept nogil:
    """`value` in the lanes where x is not missing, and 0 elsewhere."""
    return where(equal(x, x), value, splat(0))
