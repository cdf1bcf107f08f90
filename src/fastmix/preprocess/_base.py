"""What the preprocessing steps share."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from fastmix._core.finite import non_finite_error
from fastmix._core.limits import require_memory
from fastmix._core.moments import Groups, group_moments
from fastmix._core.table import Table, as_table
from fastmix._core.threads import cut, map_tasks, thread_count
from fastmix._core.transformer import Transforms, like
from fastmix._core.typing import Data, Floats
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.rows import copy_with_range

_BLOCK_VALUES = 2**16
_LARGEST = float(np.finfo(float).max)


class Domain(NamedTuple):
    """The values that a step accepts, besides NaN."""

    low: float = -_LARGEST
    high: float = _LARGEST
    name: str = "X"
    reason: str = ""

    def read(self, table: Table, rows: slice, out: Floats) -> None:
        low, high = copy_with_range(Matrix(table.values[rows]), out)
        if low >= self.low and high <= self.high:
            return
        if max(high, -low) == np.inf:
            raise non_finite_error(table, allow_missing=True)
        row, column = np.argwhere((out < self.low) | (out > self.high))[0]
        raise ValueError(
            f"{self.name} has {out[row, column]:g} at row {rows.start + row}, column {column}, "
            + self.reason
        )


_FINITE = Domain()


def by_rows(
    table: Table,
    fill: Callable[[Floats, slice], Any],
    n_threads: int | None,
    cost: float = 20,
    in_place: bool = False,
    domain: Domain = _FINITE,
    underflow: Literal["ignore", "raise"] = "ignore",
) -> Floats:
    """A float64 copy of X, which `fill` changes in place a block of rows at a time."""
    values = table.values
    if not in_place:
        require_memory(values.size, "The result", "Take the features or samples in parts.")
    out = values if in_place else np.empty(values.shape)

    def run(rows: slice) -> None:
        block = out[rows]
        if not in_place:
            domain.read(table, rows, block)
        try:
            with np.errstate(over="raise", under=underflow):
                fill(block, rows)
        except FloatingPointError:
            raise ValueError(
                "X has values so large or small that this is out of range. Rescale it."
            ) from None

    if values.size <= _BLOCK_VALUES and thread_count(n_threads, cost * values.size) == 1:
        run(slice(0, len(values)))
        return out
    # Reading a few rows of a column-major X would waste most of each cache line.
    multiple = 1 if values.flags.c_contiguous else 8
    n_workers = thread_count(n_threads, cost * values.size)
    map_tasks(
        run, cut(len(values), _BLOCK_VALUES // values.shape[1], n_workers, multiple), n_workers
    )
    return out


def feature_moments(
    table: Table, groups: Groups | None, n_threads: int | None
) -> tuple[Floats, Floats, Floats]:
    """Counts, means and deviations (0 for under two values), each (groups, features)."""
    n = len(table.values)
    moments = group_moments(table.values, groups or Groups.everyone(n), n_threads, counts=True)
    if moments.has_infinite:
        raise non_finite_error(table, allow_missing=True)
    return moments.counts, moments.origin + moments.unit * moments.mean, moments.deviations()


class Transformer(Transforms):
    """Learns from the training samples only, and treats each new sample on its own."""

    _takes_nan = True

    def _learn(self, table: Table) -> dict[str, Any]:
        raise NotImplementedError

    def _apply(self, table: Table) -> Floats:
        raise NotImplementedError

    def fit(self, X: Data, y: Data = None) -> Self:
        """Learn from samples x features `X`; `y` is ignored."""
        table = as_table(X)
        self._commit(table, **self._learn(table))
        return self

    def transform(self, X: Data) -> Any:
        """New samples, in the kind of container that they came in."""
        table = self._new_samples(X)
        return self._output(X, table, self._apply(table))

    def _output(self, X: Data, table: Table, values: Floats) -> Any:
        names = None if table.feature_names is None else self._names_out(table.feature_names)
        return self._contained(X, values, lambda: like(X, values, names, table.index))

    def fit_transform(self, X: Data, y: Data = None) -> Any:
        """Fit, and transform the same samples."""
        table = as_table(X)
        return self._output(X, table, self.fit(table)._apply(table))
