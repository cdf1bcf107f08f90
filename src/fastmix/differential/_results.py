"""What the results of all per-feature tests share."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmix._core.options import check_choice, check_number
from fastmix._core.results import Result, frame, read_only
from fastmix._core.table import Table
from fastmix._core.typing import Array, Floats, Mask
from fastmix.differential._estimates import STATUS_NAMES, Estimates
from fastmix.fdr._adjust import adjust

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class FeatureResult(Result):
    """One test for each feature.

    Attributes
    ----------
    test, direction : str
        The statistic, and what `difference` subtracts from what.
    classes : array or None
        The reference comes first.
    count, mean : (n_classes, n_features) arrays
        Of the values present. Without classes there is one row.
    difference : (n_features,) array
        On the scale of X, so the log fold change if X is logged.
    statistic : (n_features,) array
        NaN unless the status is "ok".
    status : (n_features,) array of str
        "ok", "constant", "too few values", "absent in a class" or "not estimable".
    """

    test: str
    direction: str
    classes: Array | None
    feature_names: Array | None
    count: Array
    mean: Floats
    difference: Floats
    statistic: Floats
    status: Array
    _variance_ratio: float | None = None

    @property
    def variance_ratio(self) -> float | None:
        """The second class's typical variance over the first's, if the FDR had to allow for it."""
        return self._variance_ratio

    def _false_discovery_rates(self) -> Floats:
        raise NotImplementedError

    def _test_columns(self) -> dict[str, Any]:
        raise NotImplementedError

    def fold_change(self, base: float = 2.0) -> Floats:
        """The ratio that `difference` stands for, if X holds logarithms to this base."""
        with np.errstate(over="ignore"):
            return check_number("base", base, least=1) ** self.difference

    def _large_enough(self, significant: Mask, min_difference: float) -> Mask:
        return significant & (
            np.abs(self.difference) >= check_number("min_difference", min_difference)
        )

    def called(self, *, fdr: float, min_difference: float = 0.0) -> Mask:
        """The features that pass this false discovery rate, and differ by `min_difference`."""
        significant = self._false_discovery_rates() <= check_number("fdr", fdr, most=1)
        return self._large_enough(significant, min_difference)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each feature, in the order of X."""
        suffixes = (
            [""] if self.classes is None else [f"_{label}" for label in self.classes.tolist()]
        )
        columns: dict[str, Any] = {}
        for suffix, count, mean in zip(suffixes, self.count, self.mean, strict=True):
            columns |= {f"n{suffix}": count, f"mean{suffix}": mean}
        columns |= {"difference": self.difference, "statistic": self.statistic}
        table = frame(
            {**columns, **self._test_columns(), "status": self.status},
            self.feature_names,
            "feature",
        )
        table.attrs.update(test=self.test, direction=self.direction)
        return table

    def _summary(self) -> str:
        n_tested, n_called = np.sum(~np.isnan(self.statistic)), self.called(fdr=0.05).sum()
        ratio = self.variance_ratio
        allowance = "" if ratio is None else f" allowing for a variance ratio of {ratio:.3g}"
        return (
            f"{self.test}, {self.direction}; {n_tested:,} of {len(self.status):,} features tested, "
            f"{n_called:,} at FDR 0.05{allowance}"
        )


def shared_fields(table: Table, design: Any, estimates: Estimates) -> dict[str, Any]:
    return {
        "direction": design.direction,
        "classes": design.classes,
        "feature_names": None if table.feature_names is None else table.feature_names.copy(),
        "count": estimates.counts,
        "mean": estimates.mean,
        "difference": estimates.difference,
        "status": STATUS_NAMES.take(estimates.status),
    }


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PValueResult(FeatureResult):
    alternative: str
    pvalue: Floats

    @property
    def fdr_source(self) -> str:
        """The name of the p-value that `fdr` and `called` use."""
        return "pvalue"

    @cached_property
    def fdr(self) -> Floats:
        """Benjamini and Hochberg's adjustment of the p-value that `fdr_source` names."""
        return read_only(adjust(getattr(self, self.fdr_source)))

    def _false_discovery_rates(self) -> Floats:
        return self.fdr


# How each alternative turns t into the value whose upper tail is taken: max(a t, b t).
SIDES = {"two-sided": (1.0, -1.0), "greater": (1.0, 1.0), "less": (-1.0, -1.0)}


def check_sides(alternative: Any, df1: int) -> tuple[float, float]:
    sides = SIDES[check_choice("alternative", alternative, SIDES)]
    if df1 > 1 and alternative != "two-sided":
        raise ValueError(
            "An F test of several classes has no direction; use alternative='two-sided'."
        )
    return sides
