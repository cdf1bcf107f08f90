"""Finds the genes that split the samples into groups."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastmix._core.options import check_integer, check_number
from fastmix._core.random import as_generator
from fastmix._core.results import Result, frame
from fastmix._core.table import as_table
from fastmix._core.typing import Array, Data, Floats, Indices, Mask, Seed
from fastmix.mixture._column_em import column_model
from fastmix.mixture._columns import ColumnFits, fit_table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class GeneScreen(Result):
    """The outcome for each gene.

    Attributes
    ----------
    statistic : (n_features,) array
        -2 log lambda for two t components against one; 0 if every start of two collapsed.
    support : (n_features,) bool array
        The genes kept.
    smaller_size : (n_features,) array
        The samples in the smaller of the two clusters.
    statistic_three : (n_features,) array
        Three against two, for the genes that failed on size alone; NaN for the rest.
    status : (n_features,) array of str
        "ok", "collapsed", "constant" or "too few values".
    """

    statistic: Floats
    support: Mask
    smaller_size: Indices
    statistic_three: Floats
    status: Array
    feature_names: Array | None

    def to_frame(self) -> "pd.DataFrame":
        names = ("statistic", "smaller_size", "statistic_three", "support", "status")
        return frame({name: getattr(self, name) for name in names}, self.feature_names, "feature")

    def _summary(self) -> str:
        return f"{self.support.sum():,} of {len(self.support):,} genes kept"


def _gain(smaller: Floats, larger: ColumnFits) -> Floats:
    return np.where(larger.collapsed, 0, np.maximum(2 * (larger.log_likelihood - smaller), 0))


def screen_genes(
    X: Data,
    *,
    threshold: float = 8.0,
    min_size: int = 8,
    n_init: int = 8,
    rng: Seed = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> GeneScreen:
    """The first step of EMMIX-GENE (McLachlan, Bean and Peel 2002). NaN is missing.

    A gene is kept if two t components beat one by -2 log lambda > `threshold`, and the smaller
    cluster has `min_size` samples. If only the size fails, it is kept if three components beat two
    by `threshold` and two of those clusters are large enough.

    Examples
    --------
    >>> X = np.random.default_rng(1).normal(size=(60, 3))
    >>> X[:25, 1] += 8
    >>> screen_genes(X, rng=0).support.tolist()
    [False, True, False]
    """
    table, generator = as_table(X, in_blocks=True), as_generator(rng)
    threshold, min_size = check_number("threshold", threshold), check_integer("min_size", min_size)
    n_init = check_integer("n_init", n_init)
    if len(table.values) < max(2 * min_size, 4):
        raise ValueError(
            f"Two clusters of min_size={min_size} need {max(2 * min_size, 4)} samples, and X has "
            f"n_samples={len(table.values)}. Lower min_size."
        )

    def fit(n_components: int, only: Mask | None = None) -> ColumnFits:
        model = column_model(n_components, "separate", False, n_init, generator)
        return fit_table(table, model, n_threads, progress, only)

    one, two = fit(1), fit(2)
    statistic, smaller_size = _gain(one.log_likelihood, two), two.sizes.min(axis=1)
    support = (statistic > threshold) & (smaller_size >= min_size)
    statistic_three = np.full(len(support), np.nan)
    again = (statistic > threshold) & ~support
    if again.any():
        three = fit(3, again)
        statistic_three[again] = _gain(two.log_likelihood[again], three)
        are_large = np.sum(three.sizes >= min_size, axis=1) >= 2
        support[again] = (statistic_three[again] > threshold) & are_large
    return GeneScreen(
        statistic=statistic,
        support=support,
        smaller_size=smaller_size,
        statistic_three=statistic_three,
        status=two.status,
        feature_names=table.feature_names,
    )
