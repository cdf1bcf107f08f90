"""t and F tests with p-values from their usual distributions."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastmix._core.options import check_choice, check_number
from fastmix._core.results import read_only
from fastmix._core.table import as_table
from fastmix._core.typing import Array, Data, Floats
from fastmix.differential._designs import read_design
from fastmix.differential._estimates import Estimates, by_blocks
from fastmix.differential._results import SIDES, PValueResult, check_sides, shared_fields
from fastmix.differential._spread import Spread
from fastmix.differential._tail_area import log_two_tails, tail_area


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TTestResult(PValueResult):
    """The fields of every per-feature result, and these.

    Attributes
    ----------
    pvalue, fdr, df : (n_features,) arrays
    standard_error : (n_features,) array or None
        Of `difference`; None for F.
    df_numerator : int
        1, except for F.
    """

    standard_error: Floats | None
    df: Floats
    df_numerator: int
    _deviations: Floats | None = None  # of the classes, for Welch's test

    @cached_property
    def variance_ratio(self) -> float | None:
        """The second class's typical variance over the first's, if the FDR had to allow for it."""
        if self._deviations is None:
            return self._variance_ratio
        spread = Spread.of(self.count, self._deviations)
        return spread.ratio if spread.is_marked else None

    @cached_property
    def guarded_pvalue(self) -> Floats:
        """`pvalue`, raised where its smallest values are too common; `fdr` starts from this."""
        if self.fdr_source == "pvalue":
            return self.pvalue
        sides = SIDES[self.alternative]
        return read_only(tail_area(*self._held(), self.df_numerator, sides))

    @property
    def _t(self) -> Floats:
        """t, or the root of F."""
        return self.statistic if self.df_numerator == 1 else np.sqrt(self.statistic)

    def _held(self) -> tuple[Floats, Floats]:
        """t, and df that are at most what equal variances, or their typical ratio, would give.

        If the smaller class's variance comes out low by chance, t and Welch's df both rise, and
        very small p-values are then several times too common.
        """
        df = self.df
        with np.errstate(divide="ignore", invalid="ignore"):
            for ratio in {1.0, self.variance_ratio or 1.0}:
                shares = np.array([[1.0], [ratio]]) / self.count
                most = shares.sum(axis=0) ** 2 / (shares**2 / (self.count - 1)).sum(axis=0)
                df = np.minimum(df, most)
        return self._t, df

    @property
    def fdr_source(self) -> str:
        is_guarded = self._deviations is not None and (
            (self.count[0] != self.count[1]).any() or self.variance_ratio is not None
        )
        return "guarded_pvalue" if is_guarded else "pvalue"

    @cached_property
    def z(self) -> Floats:
        """The normal score with the statistic's tail area, exact even where `pvalue` underflows."""
        from scipy.special import ndtri_exp

        log_area = log_two_tails(self._t, self.df, self.df_numerator)
        if self.df_numerator > 1:
            return read_only(-ndtri_exp(log_area))
        return read_only(np.copysign(ndtri_exp(log_area - math.log(2)), self.statistic))

    def confidence_interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and upper limits for `difference`; one is infinite for a one-sided test."""
        from scipy.special import stdtrit

        if self.standard_error is None:
            raise ValueError("An F test has no single difference. Compare two classes instead.")
        level = check_number("level", level, 1e-9, 1 - 1e-15)
        outside = (1 - level) / (2 if self.alternative == "two-sided" else 1)
        distinct, place = np.unique(self.df, return_inverse=True)
        margin = -stdtrit(distinct, outside)[place] * self.standard_error
        unbounded = margin + np.inf
        return (
            self.difference - (unbounded if self.alternative == "less" else margin),
            self.difference + (unbounded if self.alternative == "greater" else margin),
        )

    def _test_columns(self) -> dict[str, Any]:
        lower, upper = (None, None) if self.standard_error is None else self.confidence_interval()
        return {
            "lower_95": lower,
            "upper_95": upper,
            "df": self.df,
            "pvalue": self.pvalue,
            self.fdr_source: getattr(self, self.fdr_source),
            f"fdr_from_{self.fdr_source}": self.fdr,
        }


def t_fields(estimates: Estimates, statistic: Floats, df1: int) -> dict[str, Any]:
    untested = estimates.status.nonzero()[0]
    estimates.error[untested] = estimates.df[untested] = np.nan
    return {
        "statistic": statistic if df1 == 1 else statistic**2,
        "standard_error": estimates.error if df1 == 1 else None,
        "df": estimates.df,
        "df_numerator": df1,
    }


def t_test(
    X: Data,
    y: Data = None,
    *,
    statistic: str = "welch",
    alternative: str = "two-sided",
    pairs: Data = None,
    outcome: str = "classes",
    reference: Any = None,
    n_threads: int | None = None,
) -> TTestResult:
    """A t or F test for each feature, in one pass over X. NaN is missing.

    Parameters
    ----------
    X : (n_samples, n_features) array or frame
    y : (n_samples,) labels, numbers or None
        Two classes give a t test, and more the one-way F test. None tests each mean against zero.
    statistic : {"welch", "student"}
        For two unpaired classes: separate variances, or the pooled one.
    alternative : {"two-sided", "greater", "less"}
    pairs : (n_samples,) labels or None
        The pair of each sample, for a paired test.
    outcome : {"classes", "numeric"}
        "numeric" tests the slope of each feature on y.
    reference : label or None
        The class that is subtracted; by default the first.
    n_threads : int or None

    Examples
    --------
    >>> result = t_test([[1.0], [2.0], [3.0], [6.0], [7.0], [8.0]], list("aaabbb"))
    >>> result.direction, result.difference.item(), result.pvalue.round(4).item()
    ('b - a', 5.0, 0.0036)
    """
    table = as_table(X, in_blocks=True)
    check_choice("statistic", statistic, ("welch", "student"))
    design = read_design(table, y, outcome, reference, pairs, statistic, permutes=False)
    sides = check_sides(alternative, design.df1)

    def test(block: Array) -> tuple[Array, ...]:
        estimates = design.estimate(block)
        t = estimates.effect / estimates.error
        return t, tail_area(t, estimates.df, design.df1, sides), *estimates

    t, pvalue, *fields = by_blocks(table, test, n_threads)
    estimates = Estimates(*fields)
    return TTestResult(
        test=design.test,
        alternative=alternative,
        pvalue=pvalue,
        _deviations=estimates.deviations if design.test == "Welch t" else None,
        **t_fields(estimates, t, design.df1),
        **shared_fields(table, design, estimates),
    )
