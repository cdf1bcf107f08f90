"""SAM's automatic s0 (Tusher, Tibshirani and Chu 2001)."""

import numpy as np

from fastmix._core.threads import cut
from fastmix._core.typing import Floats

_FEW_GENES = 500
_SHARES = np.arange(21) / 20


def _quantiles(ascending: Floats, shares: Floats | float) -> Floats:
    size = len(ascending)
    return np.interp(np.multiply(shares, size - 1), np.arange(size), ascending)


def _middle(rows: Floats) -> Floats:
    """The median along the last axis, which is sorted in place."""
    rows.sort()
    size = rows.shape[-1]
    return (rows[..., (size - 1) // 2] + rows[..., size // 2]) / 2


def choose_s0(effect: Floats, error: Floats) -> float:
    """The percentile of the errors at which the spread of the statistic depends least on them."""
    order = error.argsort()
    effect, error = effect[order], error[order]
    positive = error[error.searchsorted(0, side="right") :]
    if len(positive) == 0:
        return 0.0
    if len(error) < _FEW_GENES:
        return float(_quantiles(positive, 0.05))
    candidates = _quantiles(error, _SHARES)
    candidates[0] = 0
    # A gene with no error has no statistic at s0 = 0, so it takes no part in the comparison.
    edges = np.unique(_quantiles(error, np.arange(101) / 100))[1:]
    bounds = np.unique(
        [len(error) - len(positive), *error.searchsorted(edges, side="right"), len(error)]
    )
    firsts, sizes = bounds[:-1], np.diff(bounds)
    mads = np.empty((len(candidates), len(sizes)))
    for size in np.unique(sizes):
        bins = sizes == size
        members = firsts[bins, None] + np.arange(size)
        effects, errors = effect[members], error[members]
        for part in cut(len(candidates), 2**16 // members.size, multiple=1):
            statistic = effects / (errors + candidates[part, None, None])
            statistic -= _middle(statistic)[..., None]
            mads[part, bins] = _middle(np.abs(statistic, out=statistic))
    variation = mads.std(axis=1) / np.maximum(mads.mean(axis=1), np.finfo(float).tiny)
    return float(_quantiles(positive, _SHARES[variation.argmin()]))
