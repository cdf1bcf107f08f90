"""Significance analysis of microarrays."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmix._core.options import check_choice, check_number
from fastmix._core.per_sample import as_labels
from fastmix._core.progress import Progress
from fastmix._core.results import frame
from fastmix._core.table import as_floats, as_table
from fastmix._core.typing import Array, Data, Floats, Mask, Seed
from fastmix.differential._designs import read_design
from fastmix.differential._fudge_factor import choose_s0
from fastmix.differential._null import Null
from fastmix.differential._order_statistics import SortedNulls
from fastmix.differential._permutation import observe
from fastmix.differential._relabellings import Plan
from fastmix.differential._results import SIDES, FeatureResult, shared_fields
from fastmix.differential._sam_lists import Lists, compare_with_null, delta_grid
from fastmix.differential._spread import Spread
from fastmix.fdr._adjust import adjust

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SamResult(FeatureResult):
    """The fields of every per-feature result, and these.

    Attributes
    ----------
    s0, pi0 : float
    expected : (n_features,) array
        The expected order statistic at each feature's rank.
    qvalue : (n_features,) array
        The least FDR of a delta that calls the feature.
    critical_delta : (n_features,) array
        The largest delta that calls it; negative if none does.
    n_permutations : int
    exact : bool
    """

    s0: float
    pi0: float
    expected: Floats
    qvalue: Floats
    critical_delta: Floats
    n_permutations: int
    exact: bool
    _lists: Lists
    _on_grid: bool

    def _false_discovery_rates(self) -> Floats:
        return self.qvalue

    def called(
        self, *, fdr: float | None = None, delta: float | None = None, min_difference: float = 0.0
    ) -> Mask:
        """The features with a q-value of at most `fdr`, or beyond the cut-offs of `delta`."""
        if (fdr is None) == (delta is None):
            raise ValueError("Give exactly one of fdr= and delta=.")
        if fdr is not None:
            return super().called(fdr=fdr, min_difference=min_difference)
        return self._large_enough(
            self.critical_delta >= check_number("delta", delta), min_difference
        )

    def delta_table(self, deltas: Data = None) -> "pd.DataFrame":
        """For each delta: the cut-offs, the number called, the false count and the FDR."""
        lists = self._lists
        if deltas is None:
            deltas = lists.delta if self._on_grid else delta_grid(lists.delta.max(initial=0))
        elif self._on_grid:
            raise ValueError("Median false counts exist only on the default grid of deltas.")
        deltas = np.atleast_1d(as_floats(deltas, "deltas"))
        if deltas.ndim != 1 or not (deltas >= 0).all():
            raise ValueError("deltas must be a list of non-negative numbers.")
        at = lists.delta.searchsorted(deltas)
        n_lower, n_upper, false_count, fdr = (np.append(column, 0)[at] for column in lists[1:])
        ends = np.concatenate([[-np.inf], np.sort(self.statistic[self.status == "ok"]), [np.inf]])
        columns = {
            "delta": deltas,
            "cut_lower": ends[n_lower],
            "cut_upper": ends[-1 - n_upper],
            "n_called": n_lower + n_upper,
            "false_count": false_count,
            "fdr": fdr,
        }
        return frame(columns)

    def _test_columns(self) -> dict[str, Any]:
        return {"expected": self.expected, "qvalue": self.qvalue}

    def _summary(self) -> str:
        return f"{super()._summary()}; s0 {self.s0:.4g}, pi0 {self.pi0:.3f}"


def sam(
    X: Data,
    y: Data = None,
    *,
    s0: float | str = "auto",
    n_permutations: int = 1000,
    false_count: str = "mean",
    permutations: Data = None,
    pairs: Data = None,
    strata: Data = None,
    outcome: str = "classes",
    reference: Any = None,
    rng: Seed = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> SamResult:
    """Significance analysis of microarrays (Tusher, Tibshirani and Chu 2001). NaN is missing.

    The statistic is ``difference / (Student's standard error + s0)``, or for several classes the
    root of F with s0 added likewise. Sorted statistics are compared with their means over
    relabellings. A delta calls the genes beyond the first, on each side, to depart by that much.

    Parameters
    ----------
    s0 : float or "auto"
        "auto" takes the percentile of the standard errors at which the statistic's spread depends
        least on them.
    false_count : {"mean", "median"}
        Over relabellings. "median" is samr's rule, which calls genes in about half of all
        pure-noise data sets at an FDR of 0.05.

    The other parameters are those of `permutation_test`.

    Examples
    --------
    >>> from fastmix.datasets import simulate_study
    >>> study = simulate_study(rng=0)
    >>> bool(sam(study.X, study.y, rng=0).called(fdr=0.05).any())
    True
    """
    table = as_table(X, in_blocks=True)
    by_median = check_choice("false_count", false_count, ("mean", "median")) == "median"
    given_s0 = (
        None
        if isinstance(s0, str) and check_choice("s0", s0, ("auto",))
        else check_number("s0", s0)
    )
    design = read_design(table, y, outcome, reference, pairs, "student")
    groups = None if strata is None else as_labels(strata, "strata", table)
    plan = Plan(design, len(table.values), groups, n_permutations, permutations, rng)

    estimates = observe(table, design, False, n_threads)
    usable = estimates.status == 0
    fudge = (
        choose_s0(estimates.effect[usable], estimates.error[usable])
        if given_s0 is None
        else given_s0
    )
    statistic = estimates.statistic(fudge)
    null = Null.of(design, estimates, fudge, ranks=False, compares_features=False)
    fields, order = shared_fields(table, design, estimates), statistic.argsort()[: usable.sum()]
    spread = Spread.of(estimates.counts, estimates.deviations)
    if by_median or groups is not None:
        spread = spread._replace(ratio=1.0)
    inflation, weighted = spread.inflation, spread.pvalues(estimates, SIDES["two-sided"])
    # A noisier class also lengthens the tails, so some gene must pass a test that allows for it.
    floor = 0.0 if weighted is None else np.fmin.reduce(adjust(weighted))
    del estimates, weighted  # with a million features, the null needs the room
    nothing: Array = np.empty(0, np.intp)
    expected, critical, pi0, lists = nothing, nothing, 1.0, Lists(*[nothing] * 5)
    if usable.any():
        margin = null.thresholds(table, SIDES["two-sided"], n_threads)[0][order]
        with Progress(progress, plan.size * (1 + by_median), "permutations") as bar:
            nulls = SortedNulls(table.values, usable, null, plan, n_threads, bar)
            # Narrowing the observed statistics is the same as widening the null ones.
            expected, critical, pi0, lists = compare_with_null(
                statistic[order] / inflation, margin / inflation, nulls, by_median
            )
        expected, critical = expected * inflation, critical * inflation
        lists = lists._replace(delta=lists.delta * inflation, fdr=np.fmax(lists.fdr, floor))
    least_fdr = np.r_[1.0, np.minimum.accumulate(lists.fdr)]
    by_feature = np.full((3, len(usable)), np.nan)
    by_feature[:, order] = (
        expected,
        critical,
        least_fdr[lists.delta.searchsorted(critical, "right")],
    )
    expected, critical, qvalue = by_feature
    return SamResult(
        test=f"SAM on {design.test}",
        statistic=statistic,
        _variance_ratio=spread.ratio if inflation > 1 or spread.is_marked else None,
        s0=fudge,
        pi0=pi0,
        expected=expected,
        qvalue=qvalue,
        critical_delta=critical,
        n_permutations=plan.size,
        exact=plan.exact,
        _lists=lists,
        _on_grid=by_median,
        **fields,
    )
