"""Imputation from the nearest genes."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmix._core.finite import non_finite_error
from fastmix._core.limits import require_memory
from fastmix._core.options import check_integer
from fastmix._core.progress import Progress
from fastmix._core.table import Table
from fastmix._core.threads import map_tasks, thread_count
from fastmix._core.typing import Array, Data, Floats, Indices, Mask
from fastmix._kernels import neighbours
from fastmix.preprocess._base import Transformer, by_rows

_HELD_NEIGHBOURS = 2**20


def _largest(values: Floats) -> float:
    return max(np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0))


def _searchable(reference: Floats, columns: Indices) -> tuple[Floats, Array, Indices, Indices]:
    """The kernel's genes, panels and holes, in the order of `columns`."""
    (n, p), width = reference.shape, neighbours.PANEL_WIDTH
    n_panels, largest = -(-p // width), _largest(reference)
    genes = np.empty((p, -(-n // 8) * 8))
    genes[:, n:] = np.nan
    # A power of two changes no digit.
    unit = 2.0 ** -max(math.frexp(largest)[1], -1000)
    np.multiply(reference.take(columns, axis=1).T, unit, out=genes[:, :n])
    some = np.sort(genes[:: -(-p // 200), :n], axis=0)
    middle = some[(some == some).sum(axis=0) // 2, np.arange(n)]
    middle[middle != middle] = 0
    spacious = np.zeros(n_panels * (n + 2) * width + 16, np.float32)
    aligned = spacious[-spacious.ctypes.data % 64 // 4 :][: len(spacious) - 16]
    panels = aligned.reshape(n_panels, n + 2, width)
    neighbours.pack(genes, middle, panels)
    lacking, holes = np.divmod(np.flatnonzero(np.isnan(genes[:, :n])), n)
    return genes, panels, lacking.searchsorted(np.arange(n_panels * width + 1)), np.append(holes, 0)


class _Neighbours(NamedTuple):
    """A row for each gap."""

    samples: Indices
    genes: Indices
    chosen: Indices  # (gaps, k)
    is_found: Mask  # likewise


def _nearest(
    reference: Floats, gaps: Mask, group: Indices, k: int, n_workers: int, bar: Progress
) -> _Neighbours:
    p, step = reference.shape[1], neighbours.TARGET_BLOCK
    is_wanted = np.zeros(p, bool)
    is_wanted[group] = True
    columns, n_others = is_wanted.argsort(kind="stable"), p - len(group)
    has_value = np.logical_not(gaps.T[columns], order="C")
    targets, samples = np.divmod(np.flatnonzero(~has_value[n_others:]), len(gaps))
    distances, chosen = np.full((len(samples), k), np.inf), np.zeros((len(samples), k), np.intp)
    reaches = np.full(p, np.inf, np.float32)
    reaches[:n_others] = np.nan
    search = partial(
        neighbours.nearest,
        *_searchable(reference, columns),
        has_value.view(np.uint8),
        columns,
        targets.searchsorted(np.arange(-n_others, len(group) + 1)),
        samples,
        distances,
        chosen,
        reaches,
        np.zeros(p, np.intp),
        n_workers - 1,
    )

    def search_block(first: int) -> None:
        search(first)
        bar.advance(min(first + step, p) - max(first, n_others))

    map_tasks(search_block, range(n_others // step * step, p, step), n_workers)
    return _Neighbours(samples, group[targets], chosen, distances < np.inf)


def _fill(filled: Floats, gaps: Mask, near: _Neighbours) -> None:
    values = filled.take(near.samples[:, None] * filled.shape[1] + near.chosen)
    values[~near.is_found] = 0
    totals, n_found = np.einsum("ij->i", values), near.is_found.sum(axis=1)
    if not n_found.all():
        means = np.mean(filled, axis=1, where=~gaps)
        totals[n_found == 0] = means[near.samples[n_found == 0]]
    filled[near.samples, near.genes] = totals / np.maximum(n_found, 1)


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
        require_memory(8 * table.values.size, "Imputation", "Filter the genes first.")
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
        n_gaps = gaps.sum(axis=0)
        genes = n_gaps.nonzero()[0]
        if len(genes) == 0:
            return filled
        k = min(check_integer("k", self.k), p)
        # Genes are filled in groups, whose lists of neighbours take about twice the room of X.
        held = (n_gaps[genes] * k).cumsum() // max(_HELD_NEIGHBOURS, filled.size)
        with Progress(self.progress, len(genes), "genes") as bar:
            for number in range(held[0], held[-1] + 1):
                group = genes[held == number]
                n_workers = thread_count(self.n_threads, 2.0 * n * p * len(group))
                _fill(filled, gaps, _nearest(self._reference, gaps, group, k, n_workers, bar))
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
