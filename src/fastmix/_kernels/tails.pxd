cimport cython
from libc.math cimport M_PI

from fastmix._kernels.simd cimport splat, vec, vlog, vmax, vmin
from fastmix._kernels.special cimport digamma, log_gamma_ratio


cpdef enum Freedom:
    FIXED
    SHARED
    SEPARATE


cdef inline vec within_bounds(vec inverse_df) noexcept nogil:
    return vmin(vmax(inverse_df, splat(1.0 / 200)), splat(1))


cdef inline vec t_log_norm(vec df, double p) noexcept nogil:
    return log_gamma_ratio(df * 0.5, p / 2) - vlog(df * M_PI) * (p / 2)


cdef inline vec scoring_step(
    vec df, double p, vec mean_weight, vec mean_log, vec boldness
) noexcept nogil:
    """1 / df after a step of Fisher scoring on the t density itself, at most halving or doubling.

    EM's own update of df takes hundreds of steps when the data are nearly normal.
    mean_weight and mean_log are the means of u and of log(1 + distance / df).
    """
    cdef vec low, high, inverse = splat(1) / df
    cdef vec score = digamma((df + p) * 0.5, &high) - digamma(df * 0.5, &low)
    score += 1.0 - mean_weight - mean_log
    cdef vec information = (low - high) * 0.5
    information -= (df + (p + 4)) * p / (df * (df + p) * (df + (p + 2)))
    cdef vec change = -score * inverse * inverse / information
    return within_bounds(inverse + boldness * vmin(vmax(change, inverse * -0.5), inverse))


@cython.final
cdef class Tails:
    cdef Py_ssize_t n_components
    cdef double dimension, boldness
    cdef Freedom freedom
    cdef double* df

    cdef void load(self, const double* inverse_df) noexcept nogil
    cdef double log_norm(self, Py_ssize_t k) noexcept nogil
    cdef void update(self, const double* masses, double* inverse_df) noexcept nogil
    cdef double solve(self, double df, double mean_weight, double mean_log) noexcept nogil
