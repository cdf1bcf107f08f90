"""The polynomial by which the kernel turns statistics of differing df into z."""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from fastmix._core.typing import Floats
from fastmix._kernels.null_statistics import SURFACE_SHAPE, SURFACE_TAIL
from fastmix.differential._tail_area import log_two_tails


def _chi_quantile(log_tail: Floats, df: int) -> Floats:
    from scipy.special import gammainccinv, gammaln

    half, far = df / 2, log_tail < -600
    x = gammainccinv(half, np.exp(np.maximum(log_tail, -600)))
    # Where the area underflows, iterate its asymptotic series.
    for _ in range(20):
        series = np.cumprod((half - np.arange(1, 30))[:, None] / x[far], axis=0).sum(axis=0)
        x[far] = (half - 1) * np.log(x[far]) + np.log1p(series) - gammaln(half) - log_tail[far]
    return np.sqrt(2 * x)


@cache
def surface(df1: int) -> tuple[Floats, float]:
    """Coefficients that interpolate the correction at Chebyshev points, and the offset of df."""
    offset, (cap, bend) = (df1 - 1) / 4, SURFACE_TAIL
    u, v = (chebyshev.chebpts1(size) for size in SURFACE_SHAPE)
    share = (v + 1) / 2 * cap / (cap + bend)
    grid = np.meshgrid(
        2 * (1 + offset) / (u + 1) - offset, bend * share / (1 - share), indexing="ij"
    )
    df, tail = (axis.ravel() for axis in grid)
    chi = _chi_quantile(log_two_tails(np.sqrt(np.expm1(tail) * df / df1), df, df1), df1)
    correction = (chi / np.sqrt((df + df1 / 2 - 1) * tail)).reshape(SURFACE_SHAPE)
    in_v = np.linalg.solve(polynomial.polyvander(v, len(v) - 1), correction.T).T
    return np.ascontiguousarray(np.linalg.solve(polynomial.polyvander(u, len(u) - 1), in_v)), offset
