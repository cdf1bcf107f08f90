"""Quantile normalisation."""

from typing import Any

import numpy as np

from fastmix._core.table import Table
from fastmix._core.typing import Array, Floats
from fastmix.preprocess._base import Transformer, by_rows


def _at_shares(ascending: Floats, places: Array, n_places: int) -> Floats:
    """Values at these of `n_places` evenly spaced places; a lone place is the middle."""
    last = len(ascending) - 1
    scaled = places * (last / (n_places - 1)) if n_places > 1 else places + last / 2
    return np.interp(scaled, np.arange(last + 1), ascending)


class QuantileNormalizer(Transformer):
    """Gives every sample the same distribution: the mean of the training samples' quantiles.

    Tied values share their mean rank, and a sample with gaps is interpolated, as in limma's
    `normalizeQuantiles`.

    Attributes
    ----------
    quantiles_ : (n_features,) array
    """

    quantiles_: Floats

    def __init__(self, *, n_threads: int | None = None) -> None:
        self.n_threads = n_threads

    def _learn(self, table: Table) -> dict[str, Any]:
        p = table.values.shape[1]

        def sort(block: Floats, rows: slice) -> None:
            block.sort()
            for i in np.flatnonzero(np.isnan(block[:, -1])):
                if np.isnan(block[i, 0]):
                    raise ValueError(f"Row {rows.start + i} of X has no values. Drop that sample.")
                block[i] = _at_shares(block[i, : block[i].searchsorted(np.nan)], np.arange(p), p)

        return {"quantiles_": by_rows(table, sort, self.n_threads, cost=100).mean(axis=0)}

    def _apply(self, table: Table) -> Floats:
        p = len(self.quantiles_)

        def fill(block: Floats, _: slice) -> None:
            # NaN would send the sort down a slow path.
            block[np.isnan(block)] = np.inf
            order = block.argsort()
            ascending = np.take_along_axis(block, order, axis=1)
            is_new = ascending[:, 1:] != ascending[:, :-1]
            normalised = np.tile(self.quantiles_, (len(block), 1))
            for i in np.flatnonzero(~is_new.all(axis=1) | np.isinf(ascending[:, -1])):
                n_present = int(ascending[i].searchsorted(np.inf))
                bounds = np.concatenate(
                    [[0], np.flatnonzero(is_new[i, : max(n_present - 1, 0)]) + 1, [n_present]]
                )
                shared = _at_shares(self.quantiles_, (bounds[:-1] + bounds[1:] - 1) / 2, n_present)
                normalised[i, :n_present] = shared.repeat(np.diff(bounds))
                normalised[i, n_present:p] = np.nan
            np.put_along_axis(block, order, normalised, axis=1)

        return by_rows(table, fill, self.n_threads, cost=300)
