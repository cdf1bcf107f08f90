"""Counts of extreme relabellings."""

import numpy as np

from fastmix._core.finite import non_finite_error
from fastmix._core.options import check_choice, check_number
from fastmix._core.progress import Progress
from fastmix._core.table import as_table
from fastmix._core.typing import Array, Data
from fastmix.differential._counting import count_nulls
from fastmix.differential._designs import read_design
from fastmix.differential._null import Null
from fastmix.differential._permutation import observe
from fastmix.differential._relabellings import Plan
from fastmix.differential._results import check_sides
from fastmix.steps._arrays import written


def permutation_counts(
    X: Data,
    y: Data,
    permutations: Data,
    *,
    statistic: str = "welch",
    s0: float = 0.0,
    alternative: str = "two-sided",
    out: Array | None = None,
    n_threads: int | None = 1,
) -> Array:
    """For each feature, how many relabellings give a statistic at least as extreme as its own.

    Counts of several batches add up, and with B relabellings in all the p-value is
    ``(1 + count) / (1 + B)``. Ties count, so a constant feature's count is B.

    Parameters
    ----------
    X : (n, p) array
        Complete. `permutation_test` takes missing values.
    y : (n,) labels
    permutations : (B, n) integer array
        Row b relabels the samples as ``y[permutations[b]]``.
    statistic : {"welch", "student"}
    s0, alternative
        As in `permutation_test`.
    out : (p,) int64 array or None
        Overwritten, not added to.

    Examples
    --------
    >>> permutation_counts([[1], [2], [5], [7]], [0, 0, 1, 1], [[2, 3, 0, 1], [0, 2, 1, 3]]).item()
    1
    """
    table = as_table(X)
    n, p = table.values.shape
    counts = written(out, (p,), table.values, np.int64)
    if y is None or permutations is None:
        raise ValueError("y and permutations are both needed; permutation_test draws its own.")
    check_choice("statistic", statistic, ("welch", "student"))
    design = read_design(table, y, "classes", None, None, statistic)
    sides, plan = check_sides(alternative, design.df1), Plan(design, n, None, 1, permutations, 0)
    estimates = observe(table, design, False, n_threads)
    if (estimates.counts.sum(axis=0) < n).any():
        raise non_finite_error(table)
    usable = estimates.status == 0
    null = Null.of(design, estimates, check_number("s0", s0), False, False)
    null, own, _ = null.for_counting(table, sides, n_threads)
    bar = Progress(False, 0, "")
    found = count_nulls(
        table.values, usable, null, plan, sides, own, None, False, False, n_threads, bar
    )
    counts[:] = np.where(usable, found.extreme, plan.size)
    return counts
