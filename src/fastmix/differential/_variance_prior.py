"""The scaled inverse chi-square prior on variances, by Smyth's (2004) method of moments."""

import math
from typing import NamedTuple

import numpy as np

from fastmix._core.typing import Floats, Mask

_LEAST_VARIANCE = 1e-5  # of the median, so that an exact fit has a logarithm


class Prior(NamedTuple):
    df: float
    variance: float | Floats
    cautious_df: float = 0.0  # a standard error lower


def _trigamma(x: Floats | float) -> Floats:
    from scipy.special import zeta

    return zeta(2, x)


def _inverse_trigamma(value: float) -> float:
    """Newton's method on 1 / trigamma, which is convex and nearly x - 1/2."""
    from scipy.special import zeta

    x = 0.5 + 1 / value
    for _ in range(100):
        current = zeta(2, x)
        step = current * (1 - current / value) / (2 * zeta(3, x))
        x -= step
        if step < 1e-11 * x:
            break
    return float(x)


def _spline_basis(x: Floats, fitted: Mask) -> Floats:
    """A natural cubic spline with up to four knots, at even quantiles of x[fitted]."""
    known = np.sort(x[fitted])
    n_knots = 1 + sum(len(known) >= size for size in (3, 6, 30))
    knots = np.unique(
        np.interp(np.linspace(0, len(known) - 1, n_knots), np.arange(len(known)), known)
    )
    if len(knots) == 1:
        return np.ones((1, len(x)))
    x, knots = ((values - knots[0]) / (knots[-1] - knots[0]) for values in (x, knots))
    beyond = np.maximum(x - knots[:, None], 0)
    beyond *= beyond * beyond
    bends = (beyond[:-1] - beyond[-1]) / (1 - knots[:-1, None])
    return np.vstack([np.ones(len(x)), x, bends[:-1] - bends[-1]])


def fit_prior(variance: Floats, df: Floats, informative: Mask, intensity: Floats | None) -> Prior:
    """With `intensity`, the prior variance is a smooth function of it."""
    from scipy.special import digamma

    known, dfs = variance[informative], df[informative].astype(np.intp)
    if len(known) < 2 or not known.any():
        return Prior(0.0, float(known.sum()))
    if known.min() < _LEAST_VARIANCE * known.max():
        known = np.maximum(
            known, _LEAST_VARIANCE * (np.median(known) or np.median(known[known > 0]))
        )
    frequency = np.bincount(dfs)
    used = frequency.nonzero()[0]
    bias = np.zeros(len(frequency))
    bias[used] = digamma(used / 2) - np.log(used / 2)
    logs = np.log(known) - bias[dfs]

    centre: float | Floats = float(logs.mean())
    residuals, n_terms = logs - centre, 1
    if intensity is not None:
        basis = _spline_basis(intensity, informative)
        seen = basis[:, informative]
        weights, _, n_terms, _ = np.linalg.lstsq(
            np.einsum("an,bn->ab", seen, seen), np.einsum("an,n->a", seen, logs)
        )
        centre = np.einsum("a,an->n", weights, basis)
        residuals = logs - np.asarray(centre)[informative]
    sampling = np.average(_trigamma(used / 2), weights=frequency[used])
    excess = np.sum(residuals**2) / (len(logs) - n_terms) - sampling
    most = max(excess, 0) + np.std(residuals**2) / math.sqrt(len(logs))
    cautious_df = 2 * _inverse_trigamma(most) if most > 1e-12 else math.inf
    if excess <= 1e-12:
        common = float(known.mean()) if intensity is None else np.exp(centre)
        return Prior(math.inf, common, cautious_df)
    half = _inverse_trigamma(excess)
    return Prior(2 * half, np.exp(centre + digamma(half) - math.log(half)), cautious_df)
