"""Starts and EM for a block of features, each with its own one-dimensional mixture."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastmix._core.exceptions import NonFiniteError
from fastmix._core.typing import Array, Floats, Indices
from fastmix._kernels.columns import Outcome, fit_starts
from fastmix._kernels.tails import Freedom
from fastmix.mixture._degrees import Degrees

if TYPE_CHECKING:
    pass

_LEAST_VARIANCE = 1e-20
_TOLERANCE = 1e-3
_MOST_CYCLES = 3333
STATUS = np.array(["ok", "ok", "collapsed", "constant", "too few values"], dtype=object)
_CONSTANT, _TOO_FEW = 3, 4
FIELDS = ("weights", "means", "variances", "df", "sizes", "log_likelihood", "outcome", "n_present")


class ColumnModel(NamedTuple):
    n_components: int
    degrees: Degrees | None
    tied: bool
    cuts: Floats  # (starts, g - 1): the shares of the sorted values at which each start splits


def likeliest(
    values: Floats, weights: Floats, means: Floats, variances: Floats, df: Floats | None
) -> Indices:
    """`values` is (features, samples), and the parameters (features, g). -1 where there is none."""
    from scipy.special import gammaln

    with np.errstate(all="ignore"):
        distances = (values[:, None] - means[:, :, None]) ** 2 / variances[:, :, None]
        norms = np.log(weights) - np.log(variances) / 2
        if df is not None:
            norms += gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(df) / 2
            distances = (df + 1)[:, :, None] * np.log1p(distances / df[:, :, None])
        scores = norms[:, :, None] - distances / 2
    return np.where(np.isnan(scores[:, 0]), -1, scores.argmax(axis=1))


def _starts(ascending: Floats, n_present: Array, model: ColumnModel) -> Floats:
    """(features, starts, g, 4): the moments of runs of each feature's sorted values."""
    g, n = model.n_components, n_present[:, None, None]
    inner = np.rint(model.cuts * n).astype(np.intp)
    if len(model.cuts) > 1:  # the second start splits at the widest gaps
        gaps = np.nan_to_num(np.diff(ascending[:, 1:-1]), nan=-1)
        inner[:, 1] = np.sort(np.argpartition(-gaps, g - 2)[:, : g - 1]) + 2
    # Each run keeps at least two values.
    steps = 2 * np.arange(1, g)
    inner = np.maximum.accumulate((inner - steps).clip(0, n - 2 * g), axis=2) + steps
    ends = np.broadcast_to(n, (*inner.shape[:2], 1))
    bounds = np.concatenate([0 * ends, inner, ends], axis=2)
    sums = np.zeros((2, len(ascending), ascending.shape[1] + 1))
    np.cumsum([ascending, ascending**2], axis=2, out=sums[:, :, 1:])
    sizes = np.diff(bounds)
    means, squares = np.diff(sums[:, np.arange(len(ascending))[:, None, None], bounds]) / sizes
    variances = np.maximum(squares - means**2, 1e-3)
    if model.tied:
        variances[:] = np.sum(variances * sizes / n, axis=2, keepdims=True)
    inverse_df = np.full(sizes.shape, 1 / model.degrees.initial if model.degrees else 0.0)
    return np.stack([sizes / n, means, np.log(variances), inverse_df], axis=3)


def fit_block(model: ColumnModel, block: Array) -> tuple[Array, ...]:
    """The arrays that `FIELDS` names, with features along their last axis."""
    if np.isinf(block).any():
        raise NonFiniteError
    g, degrees = model.n_components, model.degrees
    values = np.array(block.T, np.float64, order="C")
    values.sort()
    n_present = np.count_nonzero(values == values, axis=1)
    lowest, highest = values[:, 0], values[np.arange(len(values)), n_present - 1]
    n_distinct = 1 + np.count_nonzero(values[:, 1:] > values[:, :-1], axis=1)
    outcome = np.where((n_present < 2 * g) | (n_distinct < g), _TOO_FEW, 0)
    outcome[(n_distinct == 1) & (n_present > 1)] = _CONSTANT
    usable = outcome == 0
    best, log_likelihood = np.full((len(values), g, 4), np.nan), np.full(len(values), np.nan)
    centre = np.zeros((len(values), 1))
    scale = np.ones((len(values), 1))
    sizes = np.zeros((len(values), g), np.intp)
    if usable.any():
        n, extent = n_present[usable], (highest - lowest)[usable, None]
        centre[usable, 0] = values[usable, n // 2]
        z = (values[usable] - centre[usable]) / extent
        deviation = np.sqrt(np.nansum(z * z, axis=1) / n)[:, None]
        z /= deviation
        scale[usable] = extent * deviation
        starts = _starts(z, n, model)
        totals, outcomes = np.empty(starts.shape[:2]), np.empty(starts.shape[:2], np.int8)
        fit_starts(
            z,
            n.astype(np.float64),
            starts.reshape(-1, 4 * g),
            degrees is not None,
            degrees.freedom if degrees else Freedom.FIXED,
            model.tied,
            _LEAST_VARIANCE,
            _TOLERANCE,
            _MOST_CYCLES,
            totals.ravel(),
            outcomes.ravel(),
        )
        winner = np.arange(len(z)), np.lexsort((-totals, outcomes == Outcome.COLLAPSED))[:, 0]
        fits = starts[winner]
        best[usable] = fits = np.take_along_axis(fits, fits[:, :, 1:2].argsort(axis=1), axis=1)
        outcome[usable] = outcomes[winner]
        log_likelihood[usable] = totals[winner] - n * np.log(scale[usable, 0])
        weights, means, log_variances, inverse_df = np.moveaxis(fits, 2, 0)
        labels = likeliest(
            z, weights, means, np.exp(log_variances), 1 / inverse_df if degrees else None
        )
        sizes[usable] = np.count_nonzero(labels[:, None] == np.arange(g)[:, None], axis=2)
    weights, means, log_variances, inverse_df = best.T
    means, variances = means * scale.T + centre.T, np.exp(log_variances) * scale.T**2
    return weights, means, variances, 1 / inverse_df, sizes.T, log_likelihood, outcome, n_present


def column_model(
    n_components: int, df: Any, tied: bool, n_init: int, rng: "np.random.Generator"
) -> ColumnModel:
    """The first start splits evenly, and the cuts of the later ones are spread over the range."""
    n_starts = n_init if n_components > 1 else 1
    n_random = max(n_starts - 2, 0)
    strata = rng.permuted(np.tile(np.arange(n_random)[:, None], n_components - 1), axis=0)
    cuts = np.tile(np.arange(1, n_components) / n_components, (n_starts, 1))
    cuts[2:] = np.sort(0.05 + 0.9 * (strata + rng.random(strata.shape)) / max(n_random, 1))
    return ColumnModel(n_components, None if df is None else Degrees.read(df, True), tied, cuts)
