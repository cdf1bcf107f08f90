"""The log-rank test."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastmix._core.covariates import rows_of
from fastmix._core.distributions import chi_square_tail
from fastmix._core.follow_up import FollowUp, as_follow_up
from fastmix._core.per_sample import as_contrast, as_labels
from fastmix._core.results import Result, frame
from fastmix._core.typing import Array, Codes, Data, Floats, Indices

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LogRankResult(Result):
    """The chi-square `statistic`, and each group's `observed` and `expected` events."""

    statistic: float
    df: int
    pvalue: float
    groups: Array
    sizes: Indices
    observed: Indices
    expected: Floats

    def to_frame(self) -> "pd.DataFrame":
        return frame(
            {"n": self.sizes, "observed": self.observed, "expected": self.expected},
            self.groups,
            "group",
        )

    def _summary(self) -> str:
        return f"chi-square {self.statistic:.3f} on {self.df} df, p {self.pvalue:.3g}"


def _expected_and_covariance(
    follow_up: FollowUp, codes: Codes, n_groups: int
) -> tuple[Floats, Floats]:
    times, deaths = np.unique(follow_up.time[follow_up.event], return_counts=True)
    members = (np.sort(follow_up.time[codes == k]) for k in range(n_groups))
    at_risk = np.array([len(own) - own.searchsorted(times) for own in members], np.float64)
    everyone = at_risk.sum(axis=0)
    shares = at_risk / everyone
    weighted = shares * (deaths * (everyone - deaths) / np.maximum(everyone - 1, 1))
    return shares @ deaths, np.diag(weighted.sum(axis=1)) - weighted @ shares.T


def logrank(time: Data, event: Data, by: Data, *, strata: Data = None) -> LogRankResult:
    """Test whether two or more groups have the same survival, optionally within strata.

    Examples
    --------
    >>> round(logrank([1, 2, 3, 4, 5, 6], [1] * 6, list("aaabbb")).statistic, 3)
    5.052
    """
    table = rows_of(time, "time")
    follow_up, (groups, codes) = as_follow_up(time, event, table), as_contrast(by, "by", table)
    if len(groups) < 2:
        raise ValueError("by has only one group; the test compares two or more.")
    layers = (
        np.zeros(len(codes), np.int32)
        if strata is None
        else as_labels(strata, "strata", table).codes
    )
    expected, covariance = np.zeros(len(groups)), np.zeros((len(groups), len(groups)))
    for layer in np.unique(layers[follow_up.event]):
        rows = layers == layer
        part = _expected_and_covariance(follow_up.of_rows(rows), codes[rows], len(groups))
        expected, covariance = expected + part[0], covariance + part[1]
    observed = np.bincount(codes[follow_up.event], minlength=len(groups))
    variances, axes = np.linalg.eigh(covariance)
    informative = variances > 1e-10 * max(variances[-1], 1)
    statistic = float(
        np.sum(((observed - expected) @ axes[:, informative]) ** 2 / variances[informative])
    )
    return LogRankResult(
        statistic=statistic,
        df=int(informative.sum()),
        pvalue=float(chi_square_tail(statistic, int(informative.sum()))),
        groups=groups,
        sizes=np.bincount(codes),
        observed=observed,
        expected=expected,
    )
