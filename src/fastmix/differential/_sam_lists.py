"""SAM's gene lists and their false discovery rates, from observed and null order statistics."""

from typing import NamedTuple

import numpy as np

from fastmix._core.typing import Array, Floats, Indices
from fastmix.differential._order_statistics import LARGEST, SortedNulls
from fastmix.differential._relabellings import Plan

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


def delta_grid(largest: float) -> Floats:
    """Closer together near zero, where lists change fastest."""
    return max(largest, 0) * np.linspace(0, 1, _GRID) ** 2


class NullCounts(NamedTuple):
    """For each gene in ascending order, how many null values of all genes reach it."""

    above: Array
    below: Array
    mirrored: Array  # as far from zero, on the other side
    floors: Floats  # a null value ties with the gene from here
    ceilings: Floats  # to here


def _count_nulls(
    ascending: Floats, margin: Floats, nulls: SortedNulls
) -> tuple[Floats, NullCounts]:
    """`margin` is the least |value| that ties with each |statistic|."""
    is_up = ascending > 0

    def thresholds() -> list[Floats]:
        """Made when needed, since they would take as much room as three relabellings."""
        floors = np.where(is_up, margin, 2 * ascending.clip(min=-1e300) + margin)
        ceilings = np.where(is_up, 2 * ascending.clip(max=1e300) - margin, -margin)
        return [floors, ceilings, np.where(is_up, -margin, margin)]

    expected, (above, beyond, mirrored) = nulls.expected_and_reaching(thresholds)
    total = len(ascending) * nulls.plan.size
    mirrored = np.where(is_up, total - mirrored, mirrored) * (nulls.null.design.df1 == 1)
    return expected, NullCounts(above, total - beyond, mirrored, *thresholds()[:2])


def _mean_false_count(null_count: Array, n_called: Array, plan: Plan) -> Floats:
    """A sample of relabellings may lack the observed one, which is then added to it."""
    return null_count / plan.size if plan.exact else (null_count + n_called) / (plan.size + 1)


def _least_symmetric_fdr(ascending: Floats, counts: NullCounts, plan: Plan) -> float:
    """Simes's p-value for no change at all.

    Unequal cut-offs and pi0 both adapt to noise, so no list's FDR is reported below this.
    """
    outward = np.where(ascending > 0, counts.above, counts.below)
    both_tails, n_called = np.sort(outward + counts.mirrored), np.arange(1, len(ascending) + 1)
    return float(np.min(_mean_false_count(both_tails, n_called, plan) / n_called))


def compare_with_null(
    ascending: Floats, margin: Floats, nulls: SortedNulls, by_median: bool
) -> tuple[Floats, Floats, float, Lists]:
    """The expected values and critical deltas of the sorted genes, pi0, and the lists."""
    expected, counts = _count_nulls(ascending, margin, nulls)
    size, plan = len(ascending), nulls.plan
    quarter = size * plan.size / 4
    if nulls.null.design.df1 == 1:
        typical = (counts.above >= quarter) & (counts.below >= quarter)
    else:
        typical = counts.above >= 2 * quarter
    pi0 = min(1.0, 2 * max(int(typical.sum()), 1) / size)

    lower, upper = _critical_deltas(ascending, expected)
    critical = np.r_[lower[::-1], upper]
    deltas = delta_grid(critical.max()) if by_median else np.unique(critical[critical >= 0])
    n_lower, n_upper = (len(side) - side.searchsorted(deltas) for side in (lower, upper))
    n_called, least_fdr = n_lower + n_upper, 0.0
    if by_median:
        cuts = np.r_[-np.inf, counts.ceilings][n_lower], np.r_[np.inf, counts.floors[::-1]][n_upper]
        false_count = nulls.median_outside(*cuts)
    else:
        # A side without a cut-off is counted beyond the largest |statistic|: it had its chance.
        tops = ascending[-1] >= -ascending[0]
        below = np.r_[counts.mirrored[-1] if tops else counts.below[0], counts.below]
        above = np.r_[counts.above[-1] if tops else counts.mirrored[0], counts.above[::-1]]
        false_count = _mean_false_count(below[n_lower] + above[n_upper], n_called, plan)
        least_fdr = _least_symmetric_fdr(ascending, counts, plan)
    fdr = np.minimum(np.maximum(pi0 * false_count / np.maximum(n_called, 1), least_fdr), 1)
    return expected, critical, pi0, Lists(deltas, n_lower, n_upper, false_count, fdr)
