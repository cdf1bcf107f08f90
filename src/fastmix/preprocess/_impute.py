"""Imputation from the nearest genes."""

from typing import Any

import numpy as np

from fastmix._core.finite import non_finite_error
from fastmix._core.limits import require_memory
from fastmix._core.options import check_integer
from fastmix._core.progress import Progress
from fastmix._core.table import Table
from fastmix._core.threads import cut, map_tasks, thread_count
from fastmix._core.typing import Array, Data, Floats, Indices
from fastmix._kernels import neighbours
from fastmix.preprocess._base import Transformer, by_rows


def _largest(values: Floats) -> float:
    return max(np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0))


def _searchable(reference: Floats) -> tuple[Floats, Array, Indices, Indices]:
    """The kernel's genes, panels and holes."""
    (n, p), width = reference.shape, neighbours.PANEL_WIDTH
    n_panels, largest = -(-p // width), _largest(reference)
    genes = np.empty((p, -(-n // 8) * 8))
    genes[:, n:] = np.nan
    # A power of two changes no digit.
    np.multiply(reference.T, 2.0 ** -max(int(np.frexp(largest)[1]), -1000), out=genes[:, :n])
    some = np.sort(genes[:: -(-p // 200), :n], axis=0)
    middle = np.nan_to_num(some[np.count_nonzero(some == some, axis=0) // 2, np.arange(n)])
    spacious = np.zeros(n_panels * (n + 2) * width + 16, np.float32)
    aligned = spacious[-spacious.ctypes.data % 64 // 4 :][: len(spacious) - 16]
    panels = aligned.reshape(n_panels, n + 2, width)
    neighbours.pack(genes, middle, panels)
    lacking, holes = np.divmod(np.flatnonzero(np.isnan(genes[:, :n])), n)
    return genes, panels, lacking.searchsorted(np.arange(n_panels * width + 1)), np.append(holes, 0)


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
        require_memory(5 * table.values.size, "Imputation", "Filter the genes first.")
        reference = by_rows(table, lambda *_: None, self.n_threads)
        if _largest(reference) > 1e150:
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
        searchable, k = _searchable(self._reference), min(check_integer("k", self.k), p)
        n_workers = thread_count(self.n_threads, 2.0 * n * p * len(genes))
        parts = cut(len(genes), neighbours.TARGET_BLOCK, multiple=6)
        has_value = np.logical_not(gaps.T, order="C")

        def fill(part: slice) -> None:
            targets, samples = np.divmod(np.flatnonzero(~has_value[genes[part]]), len(gaps))
            bounds = targets.searchsorted(np.arange(part.stop - part.start + 1))
            distances = np.full((len(samples), k), np.inf)
            chosen = np.zeros((len(samples), k), np.intp)
            neighbours.nearest(
                *searchable,
                has_value.view(np.uint8),
                genes[part],
                bounds,
                samples,
                distances,
                chosen,
            )
            found = distances < np.inf
            totals = filled.take(samples[:, None] * p + chosen).sum(axis=1, where=found)
            n_found = found.sum(axis=1)
            if not n_found.all():
                totals[n_found == 0] = np.mean(
                    filled[lone := samples[n_found == 0]], axis=1, where=~gaps[lone]
                )
            filled[samples, genes[part][targets]] = totals / np.maximum(n_found, 1)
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
