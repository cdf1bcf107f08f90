"""Linear models with empirical Bayes moderation of the variances."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastmix._core.covariates import as_covariates
from fastmix._core.moments import Groups
from fastmix._core.options import check_flag
from fastmix._core.per_sample import Labels, as_labels
from fastmix._core.table import Table, as_floats, as_table, some_of
from fastmix._core.threads import cut, map_tasks, thread_count
from fastmix._core.typing import Array, Data, Floats
from fastmix.differential._designs import (
    Classes,
    counted_moments,
    counts_and_means,
    read_outcome,
)
from fastmix.differential._estimates import Estimates, Status, by_blocks, judge
from fastmix.differential._linear_model import LinearFit, LinearModel
from fastmix.differential._results import check_sides, shared_fields
from fastmix.differential._spread import Spread
from fastmix.differential._t_test import TTestResult, t_fields
from fastmix.differential._tail_area import tail_area
from fastmix.differential._variance_prior import Prior, fit_prior


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ModeratedResult(TTestResult):
    """The fields of `TTestResult`, whose `df` here includes the prior's, and these.

    Attributes
    ----------
    df_prior : float
    variance_prior : float, or (n_features,) array with `trend`
    variance : (n_features,) array
        The residual variance before moderation.
    """

    df_prior: float
    variance_prior: float | Floats
    variance: Floats
    _guarded_df: Floats | None
    _inflation: float

    @property
    def fdr_source(self) -> str:
        return "pvalue" if self._guarded_df is None and self._inflation == 1 else "guarded_pvalue"

    def _held(self) -> tuple[Floats, Floats]:
        """Gaps leave features with few df, which make `df_prior` noisy; so take it a little low."""
        return self._t / self._inflation, self.df if self._guarded_df is None else self._guarded_df


class Terms(NamedTuple):
    """The part of the model that y gives."""

    nuisance: Floats
    tested: Floats
    direction: str
    groups: Groups
    classes: Array | None = None


def _contrast_weights(contrast: Data, labels: Labels) -> Floats:
    advice = (
        f"contrast must give weights that sum to zero for the classes {some_of(labels.classes)}, "
        f"in that order or as {{label: weight}}; got {contrast!r}."
    )
    if hasattr(contrast, "keys"):
        named = {labels.position(label, "contrast"): weight for label, weight in contrast.items()}
        contrast = [named.get(k, 0) for k in range(len(labels.classes))]
    if np.asarray(contrast).dtype.kind not in "iuf":
        raise ValueError(advice)
    weights = as_floats(contrast, "contrast")
    size = np.abs(weights).sum()
    if weights.shape != labels.classes.shape or not abs(weights.sum()) < 1e-9 * size:
        raise ValueError(advice)
    return weights


def _terms(given: Labels | Floats | None, contrast: Data, n_samples: int) -> Terms:
    none = np.empty((n_samples, 0))
    if not isinstance(given, Labels):
        if contrast is not None:
            raise ValueError("contrast compares classes, so it needs class labels in y.")
        if given is None:
            return Terms(none, np.ones((n_samples, 1)), "mean - 0", Groups.everyone(n_samples))
        return Terms(none, given[:, None], "slope on y", Groups.everyone(n_samples))
    design = Classes(given, welch=False)
    if len(given.classes) == n_samples:
        raise ValueError(
            "Each class of y has one sample. If y holds measurements, pass outcome='numeric'."
        )
    indicators = (given.codes[:, None] == np.arange(len(given.classes))).astype(np.float64)
    if contrast is None:
        return Terms(none, indicators[:, 1:], design.direction, design.groups, given.classes)
    # Solve the contrast for one class's mean, so that it becomes a coefficient itself.
    weights = _contrast_weights(contrast, given)
    pivot = int(np.abs(weights).argmax())
    tested = indicators[:, [pivot]] / weights[pivot]
    others = np.delete(indicators - tested * weights, pivot, axis=1)[:, 1:]
    named = sorted(zip(weights.tolist(), given.classes.tolist(), strict=True), key=lambda x: -x[0])
    direction = " ".join(
        "+-"[weight < 0] + f" {abs(weight):g}" * (abs(weight) != 1) + f" {label}"
        for weight, label in named
        if weight
    )
    return Terms(others, tested, direction[2:], design.groups, given.classes)


def _fit_features(
    table: Table, model: LinearModel, groups: Groups, n_threads: int | None
) -> tuple[Array, Floats, Array, Floats, LinearFit]:
    def fit(block: Array) -> tuple[Array, ...]:
        moments, linear = counted_moments(block, groups), model.fit(block)
        status = judge(moments.counts, linear.estimable, linear.varies)
        confounded = (status == Status.TOO_FEW_VALUES) & (linear.df > 0)
        status[confounded] = Status.NOT_ESTIMABLE
        return *counts_and_means(moments), status, moments.deviations(), *linear

    count, mean, status, deviations, *fields = by_blocks(table, fit, n_threads)
    return count, mean, status, deviations, LinearFit(*fields)


def _moderate(variance: Floats, df: Floats, prior: Prior) -> Floats:
    if prior.df == math.inf:
        return np.broadcast_to(prior.variance, variance.shape)
    return (np.where(df > 0, df * variance, 0) + prior.df * prior.variance) / (df + prior.df)


def moderated_t(
    X: Data,
    y: Data = None,
    *,
    covariates: Data = None,
    pairs: Data = None,
    contrast: Data = None,
    trend: bool = False,
    alternative: str = "two-sided",
    outcome: str = "classes",
    reference: Any = None,
    n_threads: int | None = None,
) -> ModeratedResult:
    """Smyth's (2004) moderated t, or F for several classes, as in limma. NaN is missing.

    Each feature gets a linear model, and its variance is pulled toward a prior fitted to all
    features: ``(df0 s0^2 + df s^2) / (df0 + df)``. That gives power with as few as two or three
    samples a class. Like Student's t, `pvalue` assumes that the classes have equal variance.

    Parameters
    ----------
    X, y, alternative, outcome, reference, n_threads
        As in `t_test`.
    covariates : array, frame, dict of columns or None
        Adjusted for. Text, boolean and categorical columns become indicators.
    pairs : (n_samples,) labels or None
        Each pair, or larger block, gets its own intercept.
    contrast : {label: weight}, weights in the order of the classes, or None
        The comparison among several classes, such as ``{"drug": 1, "control": -1}``.
    trend : bool
        Let the prior variance follow each feature's mean.

    Examples
    --------
    >>> from fastmix.datasets import simulate_study
    >>> study = simulate_study(n_samples=8, rng=0)
    >>> moderated_t(study.X, study.y).direction
    'B - A'
    """
    table, trend = as_table(X, in_blocks=True), check_flag("trend", trend)
    n_samples = len(table.values)
    given = read_outcome(table, y, outcome, reference)
    terms = _terms(given, contrast, n_samples)
    df1 = terms.tested.shape[1]
    sides = check_sides(alternative, df1)
    blocks = None if given is None else Groups.everyone(n_samples)
    if pairs is not None:
        if given is None:
            raise ValueError("pairs needs y: there is nothing to compare within a pair.")
        pairing = as_labels(pairs, "pairs", table)
        blocks = Groups.by_code(pairing.codes, len(pairing.classes))
    nuisance = np.hstack([as_covariates(covariates, table).values, terms.nuisance])
    model = LinearModel(nuisance, terms.tested, blocks)
    if model.residual_df < 1:
        raise ValueError(
            f"The model uses up all {n_samples} samples, so no variance can be estimated. Add "
            "replicates or drop covariates."
        )

    count, mean, status, deviations, fit = _fit_features(table, model, terms.groups, n_threads)
    informative = (status != Status.CONSTANT) & fit.varies & (fit.df > 0)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore", under="ignore"):
        unit = float(np.exp2(np.floor(np.log2(fit.deviation[informative].max(initial=0)))) or 1)
        variance = np.where(fit.df > 0, (fit.deviation / unit) ** 2, np.nan)
        intensity = np.nansum(count * mean, axis=0) / count.sum(axis=0) if trend else None
        prior = fit_prior(variance, fit.df, informative, intensity)
        df = np.minimum(fit.df + prior.df, fit.df[informative].sum())
        status[(status == 0) & (df == 0)] = Status.TOO_FEW_VALUES
        deviation = np.sqrt(_moderate(variance, fit.df, prior)) * unit
        if df1 == 1:
            difference = effect = np.where(fit.estimable, fit.estimate, np.nan)
            error = deviation * fit.unscaled_error
        else:
            difference, effect, error = np.ptp(mean, axis=0), fit.tested_root, deviation
        effect = np.where(status, np.nan, effect)
        estimates = Estimates(count, mean, difference, effect, error, df, status, deviations)
        t = effect / error
        variance = variance * unit * unit
        variance_prior = prior.variance * unit * unit

    spread = Spread.of(count, deviations)
    inflation = spread.inflation if pairs is None else 1.0
    has_gaps = (count.sum(axis=0)[informative] < n_samples).any()
    n_workers = thread_count(n_threads, 1000.0 * len(t))
    parts = cut(len(t), 2**16, n_workers)
    tails = map_tasks(lambda part: tail_area(t[part], df[part], df1, sides), parts, n_workers)
    return ModeratedResult(
        test="moderated t" if df1 == 1 else "moderated F",
        alternative=alternative,
        pvalue=np.concatenate(tails),
        _variance_ratio=None if inflation == 1 else spread.ratio,
        _inflation=inflation,
        df_prior=prior.df,
        variance_prior=variance_prior,
        variance=variance,
        _guarded_df=np.minimum(df, fit.df + prior.cautious_df) if has_gaps else None,
        **t_fields(estimates, t, df1),
        **shared_fields(table, terms, estimates),
    )
