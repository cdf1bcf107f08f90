# Importing these from SciPy would load scipy.special with the kernels.

from libc.math cimport log


cdef inline double digamma(double x) noexcept nogil:
    cdef double shifted = 0, s
    while x < 12:
        shifted -= 1 / x
        x += 1
    s = 1 / (x * x)
    return shifted + log(x) - 0.5 / x - s * (
        1.0 / 12 - s * (1.0 / 120 - s * (1.0 / 252 - s * (1.0 / 240 - s / 132)))
    )


cdef inline double trigamma(double x) noexcept nogil:
    cdef double shifted = 0, s
    while x < 12:
        shifted += 1 / (x * x)
        x += 1
    s = 1 / (x * x)
    return shifted + 1 / x + s / 2 + s / x * (
        1.0 / 6 - s * (1.0 / 30 - s * (1.0 / 42 - s * (1.0 / 30 - s * 5 / 66)))
    )
