# Gamma functions on vectors, by Stirling's series from x + SHIFT, where it is exact to rounding.

from fastmix._kernels.simd cimport splat, vec, vlog, vlog1p


cdef enum:
    SHIFT = 12


cdef inline vec stirling_remainder(vec x) noexcept nogil:
    cdef vec r = splat(1) / x, s = r * r
    cdef vec tail = s * (1.0 / 1188 - s * (691.0 / 360360))
    return r * (1.0 / 12 - s * (1.0 / 360 - s * (1.0 / 1260 - s * (1.0 / 1680 - tail))))


cdef inline vec log_gamma_ratio(vec a, double b) noexcept nogil:
    """log Gamma(a + b) - log Gamma(a), without the cancellation of taking them apart."""
    cdef vec below = splat(1), above = splat(1)
    cdef int _
    for _ in range(SHIFT):
        below, above, a = below * a, above * (a + b), a + 1.0
    return (
        (a - 0.5) * vlog1p(splat(b) / a) + vlog(a + b) * b - b
        + stirling_remainder(a + b) - stirling_remainder(a) + vlog(below / above)
    )


cdef inline vec digamma(vec x, vec* trigamma) noexcept nogil:
    """Also writes its derivative."""
    cdef vec first = splat(0), second = splat(0), r, s
    cdef int _
    for _ in range(SHIFT):
        r = splat(1) / x
        first, second, x = first + r, second + r * r, x + 1.0
    r = splat(1) / x
    s = r * r
    trigamma[0] = second + r + s * 0.5 + s * r * (
        1.0 / 6 - s * (1.0 / 30 - s * (1.0 / 42 - s * (1.0 / 30 - s * (5.0 / 66))))
    )
    return vlog(x) - first - r * 0.5 - s * (
        1.0 / 12 - s * (1.0 / 120 - s * (1.0 / 252 - s * (1.0 / 240 - s * (1.0 / 132))))
    )
