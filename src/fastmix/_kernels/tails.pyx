"""The degrees of freedom that turn a family's normal components into t components.

Parameter vectors hold 1 / df, in which the likelihood stays regular as the tails thin.
"""

cimport cython
from libc.math cimport fabs, log

from fastmix._kernels.simd cimport allocate, lane, release


@cython.final
cdef class Tails:
    """dimension : the number of features that vary
    bold : use Fisher scoring for as long as it raises the likelihood, in place of EM's update
    """

    def __cinit__(self, Py_ssize_t n_components, double dimension, Freedom freedom, bint bold):
        self.n_components, self.dimension, self.freedom = n_components, dimension, freedom
        self.boldness = bold and freedom != FIXED
        self.df = allocate(n_components)

    def __dealloc__(self):
        release(self.df)

    def __reduce__(self):
        return Tails, (self.n_components, self.dimension, <int>self.freedom, False), self.boldness

    def __setstate__(self, double boldness):
        self.boldness = boldness

    cdef void load(self, const double* inverse_df) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.n_components):
            self.df[k] = 1 / (
                inverse_df[k] if self.freedom == FIXED
                else lane(within_bounds(splat(inverse_df[k])), 0)
            )

    cdef double log_norm(self, Py_ssize_t k) noexcept nogil:
        """The log of the t density's constant over the normal's."""
        cdef double p = self.dimension
        return lane(t_log_norm(splat(self.df[k]), p), 0) + p / 2 * log(2 * M_PI)

    cdef void update(self, const double* masses, double* inverse_df) noexcept nogil:
        """`masses` is three rows: the sums of tau, tau u and tau log(1 + distance / df)."""
        cdef Py_ssize_t g = self.n_components, k, other, row
        cdef double sums[3]
        for k in range(g):
            inverse_df[k] = inverse_df[0] if self.freedom == SHARED and k else 1 / self.df[k]
            if self.freedom == FIXED or (self.freedom == SHARED and k):
                continue
            for row in range(3):
                sums[row] = 0
                for other in range(k, g if self.freedom == SHARED else k + 1):
                    sums[row] += masses[row * g + other]
            if sums[0] > 1e-200 and sums[2] > 0:
                inverse_df[k] = self.solve(self.df[k], sums[1] / sums[0], sums[2] / sums[0])

    cdef double solve(self, double df, double mean_weight, double mean_log) noexcept nogil:
        cdef double p = self.dimension, inverse = 1 / df, target, half, change
        cdef vec slope
        cdef int _
        if self.boldness > 0:
            return lane(
                scoring_step(
                    splat(df), p, splat(mean_weight), splat(mean_log), splat(self.boldness)
                ),
                0,
            )
        # EM solves log(df / 2) - digamma(df / 2) = target, which is nearly linear in 1 / df.
        target = log(df / 2) - lane(digamma(splat((df + p) / 2), &slope), 0)
        target += mean_log + mean_weight - 1
        for _ in range(20):
            half = 0.5 / inverse
            change = target - log(half) + lane(digamma(splat(half), &slope), 0)
            change /= 2 * half * (half * lane(slope, 0) - 1)
            change = lane(within_bounds(splat(inverse + change)), 0) - inverse
            inverse += change
            if fabs(change) < 1e-7 * inverse:
                break
        return inverse
