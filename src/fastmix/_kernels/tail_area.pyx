"""Logs of t and F tail areas, which stay accurate where the areas themselves underflow."""

from libc.math cimport INFINITY, NAN, lgamma

from fastmix._kernels.simd cimport (
    LANES, ceil_div, equal, ivec, lanes_at_least, less, load_some, splat, store_some, vabs, vec,
    vexp, vlog, vlog1p, vmax, vmin, where,
)
from fastmix._kernels.special cimport log_gamma_ratio

cdef enum:
    MOST_TERMS = 2000


cdef inline vec continued_fraction(vec a, vec b, vec x, vec y) noexcept nogil:
    """x^a y^b / (B(a, b) I_x(a, b)), in the form of DiDonato and Morris (1992)."""
    cdef vec lead = a * y - b * x + 1.0, per_next = splat(1) / (a + 1.0), per_last
    cdef vec value = a * per_next * lead, older = splat(1), older_scale = splat(0)
    cdef vec shared, alpha, beta, newer
    cdef double n = 0
    cdef ivec settled = less(a, a)
    while n < MOST_TERMS:
        n += 1
        per_last, per_next = per_next, splat(1) / (a + (2 * n + 1))
        shared = (b - n) * x * per_last * n
        alpha = (a + (n - 1)) * (a + b + (n - 1)) * x * per_last * shared
        beta = shared + n + (a + n) * per_next * (lead + (y + 1.0) * n)
        older_scale = splat(1) / (beta + alpha * older_scale)
        newer, older = (beta * value + alpha * older) * older_scale, value * older_scale
        # A settled lane stays put, so that its result does not depend on its neighbours.
        newer = where(settled, value, newer)
        settled = ~less(vabs(newer) * 1e-15, vabs(newer - value))
        value = newer
        if not lanes_at_least(where(settled, splat(0), splat(1)), splat(1)):
            break
    return value


def log_tail(const double[::1] statistic, const double[::1] df, double df1, double[::1] out):
    """log P(F > statistic^2) on df1 and df degrees of freedom; for df1 = 1, t's two tails."""
    cdef Py_ssize_t size = out.shape[0], part, at
    cdef double b = df1 / 2, log_gamma_b = lgamma(b)
    cdef vec t, a, ratio, x, y, log_x, log_area
    cdef ivec direct
    with nogil:
        for part in range(ceil_div(size, LANES)):
            at = part * LANES
            t, a = vabs(load_some(&statistic[at], size - at)), load_some(&df[at], size - at) * 0.5
            ratio = vmin(splat(1e300), vmax(splat(1e-300), t * t * b / a))
            x = splat(1) / (ratio + 1.0)
            y, log_x = ratio * x, -vlog1p(ratio)
            direct = less((b + 1) * x, (a + 1.0) * y)
            log_area = a * log_x + vlog(y) * b + log_gamma_ratio(a, b) - log_gamma_b - vlog(
                continued_fraction(
                    where(direct, a, splat(b)), where(direct, splat(b), a),
                    where(direct, x, y), where(direct, y, x),
                )
            )
            log_area = where(direct, log_area, vlog1p(-vexp(log_area)))
            log_area = where(equal(t, splat(INFINITY)), splat(-INFINITY), log_area)
            store_some(&out[at], where(less(splat(0), a), log_area, splat(NAN)), size - at)
