"""Work that treats each feature on its own: over threads, and over the blocks of a store."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastmix._core.exceptions import NonFiniteError
from fastmix._core.finite import non_finite_error
from fastmix._core.progress import Progress
from fastmix._core.store import FEATURES, Store
from fastmix._core.table import Table
from fastmix._core.threads import cut, map_tasks, thread_count
from fastmix._core.typing import Array, Mask

Columns = TypeVar("Columns", bound=tuple[Any, ...])


class Effort(NamedTuple):
    cost: float  # multiply-adds for one feature
    longest: int  # features in one call
    multiple: int = 32


class Joined:
    """Tuples of arrays, put together along their last axis as they arrive."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self.whole: Any = None

    def put(self, part: slice, pieces: tuple[Array, ...]) -> None:
        with self._lock:
            if self.whole is None:
                arrays = (np.empty((*a.shape[:-1], self._size), a.dtype) for a in pieces)
                self.whole = tuple.__new__(type(pieces), arrays)
        for array, piece in zip(self.whole, pieces, strict=True):
            array[..., part] = piece


def _in_memory(
    work: Callable[[Array], Columns],
    effort: Effort,
    n_threads: int | None,
    bar: Progress | None,
    values: Array,
    only: Mask | None,
) -> Columns:
    columns = None if only is None else only.nonzero()[0]
    size = values.shape[1] if columns is None else len(columns)
    n_workers = thread_count(n_threads, size * effort.cost)

    def run(part: slice) -> Columns:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            pieces = work(values[:, part if columns is None else columns[part]])
        if bar is not None:
            bar.advance(part.stop - part.start)
        return pieces

    if n_workers == 1 and size <= effort.longest:
        return run(slice(0, size))
    joined, parts = Joined(size), cut(size, effort.longest, n_workers, effort.multiple)
    map_tasks(lambda part: joined.put(part, run(part)), parts, n_workers)
    return joined.whole


def by_features(
    table: Table,
    work: Callable[[Array], Columns],
    effort: Effort,
    n_threads: int | None,
    progress: bool | None = None,
    only: Mask | None = None,
) -> Columns:
    """The arrays that `work` gives for blocks of features, joined along their last axis.

    `work` raises NonFiniteError at an infinity, which is worded here, where its place is known.
    """
    values = table.values
    size = values.shape[1] if only is None else int(only.sum())
    try:
        if not isinstance(values, Store) and progress is not True and size * effort.cost < 1e9:
            return _in_memory(work, effort, n_threads, None, values, only)
        with Progress(progress, size, "features") as bar:
            if not isinstance(values, Store):
                return _in_memory(work, effort, n_threads, bar, values, only)
            joined, done = Joined(size), 0
            for _, pieces in values.map(
                FEATURES,
                partial(_in_memory, work, effort, n_threads, None),
                lambda part: (
                    (None,) if only is None else (only[part],) if only[part].any() else None
                ),
            ):
                width = pieces[0].shape[-1]
                joined.put(slice(done, done := done + width), pieces)
                bar.advance(width)
            return joined.whole
    except NonFiniteError:
        raise non_finite_error(table, allow_missing=True) from None
