"""Rounds of elimination, on a Gram matrix that follows the surviving genes."""

from collections.abc import Iterator

import numpy as np

from fastmix._core.finite import require_moderate
from fastmix._core.table import Table
from fastmix._core.typing import Floats, Indices
from fastmix._kernels.dual import drop_weakest, read_features
from fastmix._kernels.matrix import Matrix
from fastmix.classify._gram import (
    Kernel,
    checked_inner_products,
    inner_products,
    typical_sample,
    weights_of,
)
from fastmix.classify._machines import LARGEST_GRAM, Machines

_COMPACT_VALUES = 2**22  # the surviving genes are copied out once they are this few values
_FRESH_GRAM = 1e-3  # downdating stops when the trace has fallen to this share of a fresh one's


class Elimination:
    """The genes in order, of which the first `size` survive, and the machines on those."""

    def __init__(
        self, table: Table, centre: Floats, gram: Floats | None, machines: Machines
    ) -> None:
        """`gram` is over all genes, or None if there are too many samples for one."""
        self._values, self._centre, self.machines = table.values, centre, machines
        self.size = table.values.shape[1]
        self.order = np.arange(self.size)
        self._gram = None if gram is None else gram.copy()
        self._fresh_trace = 0.0 if gram is None else gram.trace()
        self._compact: Floats | None = None  # (genes, samples), centred, in the order of `order`

    def _columns(self) -> Indices:
        return self.order[: self.size]

    def weights(self) -> Floats:
        """Of the survivors, shaped (machines, size)."""
        if self._compact is not None:
            return self.machines.betas @ self._compact[: self.size].T
        return weights_of(self._values, self._centre, self.machines.betas)[:, self._columns()]

    def margins(self, rows: Indices) -> Floats:
        if self._gram is not None:
            return self._gram[rows] @ self.machines.betas.T + self.machines.intercepts
        held_out = self._values[np.ix_(rows, self._columns())] - self._centre[self._columns()]
        return held_out @ self.weights().T + self.machines.intercepts

    def _products(self, start: int, stop: int) -> Floats:
        if self._compact is None:
            return inner_products(self._values, self._centre, self.order[start:stop])
        return self._compact[start:stop].T @ self._compact[start:stop]

    def _compact_if_small(self) -> None:
        if self._compact is None and self.size * len(self._values) <= _COMPACT_VALUES:
            self._compact = np.empty((self.size, len(self._values)))
            read_features(Matrix(self._values), self._columns(), self._centre, self._compact)

    def _shrink_to(self, size: int) -> None:
        gram, before = self._gram, self.size
        if size == before - 1:
            self._compact_if_small()
        if gram is not None and self._compact is not None and size == before - 1:
            drop_weakest(self._compact[:before], self.order, self.machines.betas, gram)
        else:
            best_first = np.argsort(-np.sum(self.weights() ** 2, axis=0))
            best_first[:size].sort()  # so that X is read in order
            best_first[size:].sort()
            self.order[:before] = self.order[best_first]
            if self._compact is not None:
                self._compact = self._compact[best_first[: before if 2 * size > before else size]]
            if gram is not None and 2 * size > before:
                gram -= self._products(size, before)
        self.size = size
        if gram is not None and (
            2 * size <= before or gram.trace() < _FRESH_GRAM * self._fresh_trace
        ):
            self._compact_if_small()
            self._gram = self._products(0, size)
            self._fresh_trace = self._gram.trace()

    def run(self, sizes: Indices) -> Iterator[int]:
        """Yields each size, descending, once the machines fit it."""
        for size in sizes.tolist():
            if size < self.size:
                self._shrink_to(size)
            if self._gram is not None:
                self.machines.solve(self._gram)
            else:
                columns = self._columns()
                self.machines.solve_in_parts(
                    self._values[:, columns], self._centre[columns], Kernel("linear")
                )
            yield size


def first_gram(table: Table) -> tuple[Floats, Floats | None]:
    centre = typical_sample(table)
    if len(table.values) <= LARGEST_GRAM:
        return centre, checked_inner_products(table, centre)
    require_moderate(table)
    return centre, None
