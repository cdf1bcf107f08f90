"""Imputation from the nearest genes."""

from typing import Any

import numpy as np

from fastmix._core.options import check_integer
from fastmix._core.progress import Progress
from fastmix._core.table import Table, non_finite_error
from fastmix._core.threads import cut, map_tasks, thread_count
from fastmix._core.typing import Array, Data, Floats
from fastmix._kernels import neighbours
from fastmix._kernels.matrix import Matrix
from fastmix.preprocess._base import Transformer, by_rows

_TARGET_VALUES = 2**15  # genes filled together x samples; they stay in L2


def _panels(reference: Array) -> Floats:
    n, p = reference.shape
    panels = np.zeros((-(-p // neighbours.PANEL_WIDTH), n + 1, 2 * neighbours.PANEL_WIDTH))
    neighbours.pack(Matrix(reference), panels)
    return panels


class KNNImputer(Transformer):
    """Fills each gap with the mean of the k nearest genes that have that sample.

    Distance is the mean squared difference over the training samples that both genes have (after
    Troyanskaya et al. 2001). A gap with no such gene gets its sample's mean. Time grows as the
    square of the genes. Values that are missing because they are low come out too high.
    """

    _reference: Floats

    def __init__(
        self, k: int = 10, *, n_threads: int | None = None, progress: bool | None = None
    ) -> None:
        self.k = k
        self.n_threads = n_threads
        self.progress = progress

    def _learn(self, table: Table) -> dict[str, Any]:
        check_integer("k", self.k)
        reference = by_rows(table, lambda *_: None, self.n_threads)
        if np.fmax.reduce(np.abs(reference), axis=None, initial=0) > 1e150:
            raise non_finite_error(table, allow_missing=True)
        return {"_reference": reference}

    def _apply(self, table: Table) -> Floats:
        filled = by_rows(table, lambda *_: None, self.n_threads)
        gaps, (n, p) = np.isnan(filled), self._reference.shape
        if gaps.all(axis=1).any():
            raise ValueError(
                f"Row {gaps.all(axis=1).argmax()} of X has no values. Drop that sample."
            )
        genes = np.flatnonzero(gaps.any(axis=0))
        if len(genes) == 0:
            return filled
        panels, k, sample_means = (
            _panels(self._reference),
            min(check_integer("k", self.k), p),
            np.nanmean(filled, axis=1),
        )
        n_workers = thread_count(self.n_threads, 3.0 * n * p * len(genes))
        parts = cut(len(genes), min(_TARGET_VALUES // n, 10**9 // (n * p)), n_workers, multiple=8)

        donors = filled.copy()  # a filled gap must not fill another

        def fill(part: slice) -> None:
            targets, samples = (
                np.ascontiguousarray(axis) for axis in gaps[:, genes[part]].T.nonzero()
            )
            bounds = targets.searchsorted(np.arange(part.stop - part.start + 1))
            distances, values = np.full((len(samples), k), np.inf), np.zeros((len(samples), k))
            neighbours.nearest(panels, donors, genes[part], bounds, samples, distances, values)
            n_found = np.isfinite(distances).sum(axis=1)
            means = values.sum(axis=1) / np.maximum(n_found, 1)
            filled[samples, genes[part][targets]] = np.where(
                n_found > 0, means, sample_means[samples]
            )
            bar.advance()

        with Progress(self.progress, len(parts), "genes") as bar:
            map_tasks(fill, parts, n_workers)
        return filled


def knn_impute(
    X: Data, k: int = 10, *, n_threads: int | None = None, progress: bool | None = None
) -> Any:
    """X with its gaps filled from the k nearest genes. See `KNNImputer`.

    Examples
    --------
    >>> knn_impute([[1.0, 1.1, 9.0], [np.nan, 2.0, 7.0]], k=1)[1].tolist()
    [2.0, 2.0, 7.0]
    """
    return (
        KNNImputer(k, n_threads=n_threads, progress=progress)
        .set_output(transform="default")
        .fit_transform(X)
    )
