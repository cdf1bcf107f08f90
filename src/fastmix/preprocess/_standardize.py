"""Mean 0 and standard deviation 1."""

from typing import Any

import numpy as np

from fastmix._core.finite import non_finite_error, require_squarable
from fastmix._core.options import check_choice
from fastmix._core.table import Table, as_table
from fastmix._core.typing import Data, Floats
from fastmix._kernels.rows import standardise_rows
from fastmix.preprocess._base import Transformer, by_rows, feature_moments

_BY = ("both", "samples", "genes")


def _by_samples(table: Table, n_threads: int | None) -> Floats:
    def fill(block: Floats, _: slice) -> None:
        if not standardise_rows(block):
            raise non_finite_error(table, allow_missing=True)

    return by_rows(table, fill, n_threads)


class Standardizer(Transformer):
    """Standardises samples, genes, or samples and then genes, with the n - 1 divisor.

    NaN stays NaN, and a constant becomes 0.

    Parameters
    ----------
    by : {"both", "samples", "genes"}

    Attributes
    ----------
    mean_, scale_ : (n_features,) arrays, or None for "samples"
    """

    mean_: Floats | None
    scale_: Floats | None

    def __init__(self, by: str = "both", *, n_threads: int | None = None) -> None:
        self.by = by
        self.n_threads = n_threads

    def _first_step(self, table: Table) -> Table:
        if check_choice("by", self.by, _BY) == "genes":
            return table
        return table._replace(values=_by_samples(table, self.n_threads))

    def _learn_genes(self, table: Table) -> dict[str, Any]:
        if self.by == "samples":
            return {"mean_": None, "scale_": None}
        _, (means,), (deviations,) = feature_moments(table, None, self.n_threads)
        require_squarable(deviations[deviations < 1e-300])
        return {"mean_": np.nan_to_num(means), "scale_": np.where(deviations > 0, deviations, 1)}

    def _second_step(self, table: Table) -> Floats:
        if self.mean_ is None or self.scale_ is None:
            return table.values
        means, multiplier = self.mean_, 1 / self.scale_

        def fill(block: Floats, _: slice) -> None:
            block -= means
            block *= multiplier

        return by_rows(table, fill, self.n_threads, cost=6, in_place=self.by != "genes")

    def _learn(self, table: Table) -> dict[str, Any]:
        return self._learn_genes(self._first_step(table))

    def _apply(self, table: Table) -> Floats:
        return self._second_step(self._first_step(table))

    def fit_transform(self, X: Data, y: Data = None) -> Any:
        """Fit, and transform the same samples."""
        table = self._first_step(as_table(X))
        self._commit(table, **self._learn_genes(table))
        return self._output(X, table, self._second_step(table))


def standardize(X: Data, *, by: str = "both", n_threads: int | None = None) -> Any:
    """Standardise "samples", "genes", or "both" in that order. See `Standardizer`."""
    return Standardizer(by, n_threads=n_threads).set_output(transform="default").fit_transform(X)
