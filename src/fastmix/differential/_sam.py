"""Significance analysis of microarrays."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastmix._core.options import check_choice, check_number
from fastmix._core.per_sample import as_labels
from fastmix._core.progress import Progress
from fastmix._core.results import frame
from fastmix._core.table import as_floats, as_table
from fastmix._core.typing import Array, Data, Floats, Indices, Mask, Seed
from fastmix.differential._designs import read_design
from fastmix.differential._fudge_factor import choose_s0
from fastmix.differential._null import Null
from fastmix.differential._order_statistics import LARGEST, SortedNulls
from fastmix.differential._permutation import observe
from fastmix.differential._relabellings import Plan
from fastmix.differential._results import SIDES, FeatureResult, shared_fields

if TYPE_CHECKING:
    import pandas as pd

_GRID = 50


class Lists(NamedTuple):
    """The gene lists at some deltas, which ascend. A side with no cut-off has an infinite one."""

    delta: Floats
    n_lower: Indices
    n_upper: Indices
    false_count: Floats
    fdr: Floats


def _critical_deltas(ascending: Floats, expected: Floats) -> tuple[Floats, Floats]:
    """The largest delta that calls each gene, on the lower and upper side, going outward."""
    departure = ascending.clip(-LARGEST, LARGEST) - expected
    n_lower = expected.searchsorted(0)

    def outward(statistic: Floats, departure: Floats) -> Floats:
        # A cut-off calls the genes that tie with it too.
        last_tied = statistic.searchsorted(statistic, side="right") - 1
        return np.maximum.accumulate(departure)[last_tied]

    lower = outward(-ascending[:n_lower][::-1], -departure[:n_lower][::-1])
    upper = outward(ascending[n_lower:], departure[n_lower:])
    return lower, upper


def _grid(largest: float) -> Floats:
    """Closer together near zero, where lists change fastest."""
    return max(largest, 0) * np.linspace(0, 1, _GRID) ** 2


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
            deltas = lists.delta if self._on_grid else _grid(lists.delta.max(initial=0))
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


def _compare(
    ascending: Floats, margin: Floats, nulls: SortedNulls, by_median: bool
) -> tuple[Floats, Floats, float, Lists]:
    """The expected values and critical deltas of the sorted genes, pi0, and the lists."""
    size, plan, is_signed = len(ascending), nulls.plan, nulls.null.design.df1 == 1
    # A null value ties with gene i between floors[i] and ceilings[i].
    finite = ascending.clip(-1e300, 1e300)
    floors = np.where(finite > 0, margin, 2 * finite + margin)
    ceilings = np.where(finite > 0, 2 * finite - margin, -margin)
    extreme = margin.max()
    expected, reaching = nulls.expected_and_reaching(np.r_[floors, ceilings, extreme, -extreme])
    above, below = reaching[:size], size * plan.size - reaching[size : 2 * size]
    above_extreme, below_extreme = reaching[-2], (size * plan.size - reaching[-1]) * is_signed

    quarter = size * plan.size / 4
    typical = (above >= quarter) & (below >= quarter) if is_signed else above >= 2 * quarter
    pi0 = min(1.0, 2 * max(int(typical.sum()), 1) / size)

    lower, upper = _critical_deltas(ascending, expected)
    critical = np.r_[lower[::-1], upper]
    deltas = _grid(critical.max()) if by_median else np.unique(critical[critical >= 0])
    n_lower, n_upper = (len(side) - side.searchsorted(deltas) for side in (lower, upper))
    n_called = n_lower + n_upper
    if by_median:
        cuts = np.r_[-np.inf, ceilings][n_lower], np.r_[np.inf, floors[::-1]][n_upper]
        false_count = nulls.median_outside(*cuts)
    else:
        # A side without a cut-off is counted beyond the largest |statistic|: it had its chance.
        total = np.r_[below_extreme, below][n_lower] + np.r_[above_extreme, above[::-1]][n_upper]
        false_count = total / plan.size if plan.exact else (total + n_called) / (plan.size + 1)
    fdr = np.minimum(pi0 * false_count / np.maximum(n_called, 1), 1)
    return expected, critical, pi0, Lists(deltas, n_lower, n_upper, false_count, fdr)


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
    table = as_table(X)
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
    expected, critical, qvalue = np.full((3, len(usable)), np.nan)
    nothing: Array = np.empty(0, np.intp)
    pi0, lists = 1.0, Lists(*[nothing] * 5)
    if usable.any():
        null = Null.of(design, estimates, fudge, ranks=False, compares_features=False)
        order = statistic.argsort()[: np.count_nonzero(usable)]
        margin = null.thresholds(table, SIDES["two-sided"], n_threads)[0][order]
        with Progress(progress, plan.size * (1 + by_median), "permutations") as bar:
            nulls = SortedNulls(table.values, usable, null, plan, n_threads, bar)
            expected[order], critical[order], pi0, lists = _compare(
                statistic[order], margin, nulls, by_median
            )
        least_fdr = np.r_[1.0, np.minimum.accumulate(lists.fdr)]
        qvalue[order] = least_fdr[lists.delta.searchsorted(critical[order], side="right")]
    return SamResult(
        test=f"SAM on {design.test}",
        statistic=statistic,
        s0=fudge,
        pi0=pi0,
        expected=expected,
        qvalue=qvalue,
        critical_delta=critical,
        n_permutations=plan.size,
        exact=plan.exact,
        _lists=lists,
        _on_grid=by_median,
        **shared_fields(table, design, estimates),
    )
