"""One Cox model for each gene."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from fastmix._core.covariates import as_covariates
from fastmix._core.distributions import chi_square_tail
from fastmix._core.exceptions import NonFiniteError
from fastmix._core.follow_up import as_follow_up
from fastmix._core.options import check_number
from fastmix._core.per_feature import Effort, by_features
from fastmix._core.per_sample import as_labels
from fastmix._core.results import frame, read_only
from fastmix._core.table import Table, as_table
from fastmix._core.typing import Array, Data, Floats, Mask
from fastmix._kernels import cox as kernel
from fastmix.fdr import adjust
from fastmix.survival._cox_result import HazardRatios
from fastmix.survival._likelihood import PartialLikelihood, standardise

if TYPE_CHECKING:
    import pandas as pd

_STATUS = np.array(["ok", "separated", "not estimable", "constant", "too few values"], dtype=object)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CoxScreen(HazardRatios):
    """One entry for each gene.

    Attributes
    ----------
    coef, se, hazard_ratio : arrays
    pvalue, wald_pvalue, score_pvalue : arrays
        `pvalue` is the likelihood ratio's, and `fdr` its Benjamini-Hochberg adjustment.
    score : array
        The signed score statistic.
    n_events : array
        Among the samples that have the gene.
    status : array of str
        "ok"; "separated", with an infinite `coef` and no Wald test; or "constant", "too few values"
        or "not estimable", with no test at all.
    """

    pvalue: Floats
    score: Floats
    n_events: Array
    status: Array
    feature_names: Array | None

    @cached_property
    def score_pvalue(self) -> Floats:
        return read_only(chi_square_tail(self.score**2, 1))

    @cached_property
    def fdr(self) -> Floats:
        return read_only(adjust(self.pvalue))

    def called(self, *, fdr: float) -> Mask:
        """The genes that pass this false discovery rate."""
        return self.fdr <= check_number("fdr", fdr, most=1)

    def to_frame(self) -> "pd.DataFrame":
        more = {"fdr_from_pvalue": self.fdr, "n_events": self.n_events, "status": self.status}
        return frame(
            self._columns(self.pvalue, self.score_pvalue) | more, self.feature_names, "feature"
        )

    def _summary(self) -> str:
        return f"{len(self.status):,} genes, {self.called(fdr=0.05).sum():,} at FDR 0.05"


def _fit_block(
    likelihood: PartialLikelihood, shared: Floats, start: Floats, scores_only: bool, block: Array
) -> tuple[Floats]:
    fits = likelihood.each(block, shared, start, scores_only=scores_only)
    if fits is None:
        raise NonFiniteError
    return (np.vstack([fits.summary, fits.coefficients[-1], fits.is_infinite[-1]]),)


def fit_each(
    table: Table,
    likelihood: PartialLikelihood,
    covariates: Floats,
    scores_only: bool,
    n_threads: int | None,
    progress: bool | None = False,
) -> Floats:
    """The kernel's summary, with two more rows: the gene's coefficient, and 1 if it is infinite."""
    n, k = len(table.values), covariates.shape[1]
    shared, start = np.empty((n, 0)), np.zeros(k + 1)
    if k:
        standard = standardise(covariates)[0]
        shared = np.ascontiguousarray(standard[likelihood.order])
        start[:k] = likelihood.joint(standard).coefficients
    cost = n * (40 + (k + 1) ** 2) * (1 if scores_only else 6)
    work = partial(_fit_block, likelihood, shared, start, scores_only)
    return by_features(table, work, Effort(cost, 10**8 // cost, 8), n_threads, progress)[0]


def cox_screen(
    X: Data,
    time: Data,
    event: Data,
    *,
    covariates: Data = None,
    strata: Data = None,
    ties: str = "efron",
    n_threads: int | None = None,
    progress: bool | None = None,
) -> CoxScreen:
    """Fit a Cox model to each gene, many genes at a time. NaN is missing.

    Parameters
    ----------
    X : (n_samples, n_features) array or frame
    covariates : array, frame, dict of columns or None
        In every model. Each test is of the gene given these, on the samples that have the gene.

    The other parameters are those of `cox`.

    Examples
    --------
    >>> from fastmix.datasets import simulate_study
    >>> study = simulate_study(200, rng=0)
    >>> bool(study.prognostic[cox_screen(study.X, study.time, study.event).pvalue.argmin()])
    True
    """
    table = as_table(X, in_blocks=True)
    layers = None if strata is None else as_labels(strata, "strata", table).codes
    likelihood = PartialLikelihood(as_follow_up(time, event, table), layers, ties)
    rows = fit_each(
        table, likelihood, as_covariates(covariates, table).values, False, n_threads, progress
    )
    scale, coefficient, n_events = rows[kernel.SCALE], rows[-2], rows[kernel.N_EVENTS]
    status = np.select(
        [n_events == 0, scale == 0, rows[kernel.VARIANCE] == 0, rows[-1] > 0], [4, 3, 2, 1]
    )
    untested, unit = status > 1, np.where(status == 0, scale, np.nan)
    with np.errstate(over="ignore"):
        coef, se = coefficient / unit, np.sqrt(rows[kernel.VARIANCE]) / unit
    gain = 2 * (rows[kernel.LOG_LIKELIHOOD] - rows[kernel.NULL_LOG_LIKELIHOOD])
    return CoxScreen(
        coef=np.where(status == 1, np.copysign(np.inf, coefficient), coef),
        se=se,
        pvalue=np.where(untested, np.nan, chi_square_tail(gain, 1)),
        score=np.where(untested, np.nan, rows[kernel.NULL_SCORE]),
        n_events=n_events.astype(np.intp),
        status=_STATUS[status],
        feature_names=table.feature_names,
    )
