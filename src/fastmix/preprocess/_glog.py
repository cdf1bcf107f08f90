"""The generalised logarithm."""

import math
from typing import Any

import numpy as np

from fastmix._core.finite import require_squarable
from fastmix._core.options import check_number
from fastmix._core.table import Table
from fastmix._core.typing import Data, Floats
from fastmix.preprocess._base import Transformer, by_rows, feature_moments

_BINS = 20
_SAMPLED_VALUES = 50_000


def _estimate_c(table: Table, n_threads: int | None) -> float:
    """The c at which genes' spread, in bins of their mean, varies least."""
    from scipy.optimize import minimize_scalar

    _, (means,), (deviations,) = feature_moments(table, None, n_threads)
    require_squarable(deviations.max())
    genes = np.flatnonzero(deviations > 0)
    if len(genes) < 2:
        raise ValueError(
            "Estimating c needs two genes that vary, and X has n_samples={}, n_features={}. "
            "Give c instead.".format(*table.values.shape)
        )
    n_bins = min(_BINS, len(genes))
    per_bin = min(len(genes) // n_bins, max(10, _SAMPLED_VALUES // (len(table.values) * n_bins)))
    picks = np.linspace(0, len(genes) - 1, n_bins * per_bin).round().astype(np.intp)
    sample = table.values[:, genes[means[genes].argsort(kind="stable")][picks]].astype(np.float64)

    def unevenness(log_c: float) -> float:
        spread = feature_moments(Table(np.arcsinh(sample / math.exp(log_c))), None, 1)[2]
        return float(np.log(np.median(spread.reshape(n_bins, -1), axis=1) + 1e-300).var())

    bounds = math.log(deviations[genes].min()) - 5, math.log(np.nanmax(np.abs(sample))) + 3
    grid = np.linspace(*bounds, 12)
    best = int(np.argmin([unevenness(log_c) for log_c in grid]))
    around = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return math.exp(minimize_scalar(unevenness, bounds=around, options={"xatol": 0.01}).x)


class GeneralizedLog(Transformer):
    """``log(x + sqrt(x^2 + c^2))``: a logarithm for large x that also takes zero and negatives.

    Parameters
    ----------
    c : float or None
        None chooses it to flatten the genes' variance against their mean. The value is `c_`.
    """

    c_: float

    def __init__(self, c: float | None = None, *, n_threads: int | None = None) -> None:
        self.c = c
        self.n_threads = n_threads

    def _learn(self, table: Table) -> dict[str, Any]:
        return {
            "c_": _estimate_c(table, self.n_threads)
            if self.c is None
            else check_number("c", self.c, 1e-300)
        }

    def _apply(self, table: Table) -> Floats:
        def fill(block: Floats, _: slice) -> None:
            block /= self.c_
            np.arcsinh(block, out=block)  # the formula as written cancels for negative x
            block += math.log(self.c_)

        return by_rows(table, fill, self.n_threads)


def glog(X: Data, c: float | None = None, *, n_threads: int | None = None) -> Any:
    """The generalised logarithm of X. See `GeneralizedLog`."""
    return GeneralizedLog(c, n_threads=n_threads).set_output(transform="default").fit_transform(X)
