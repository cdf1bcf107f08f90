"""The observed effect of each feature, and whether it can be tested."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastmix._core.table import Table, non_finite_error
from fastmix._core.threads import cut, map_tasks, thread_count
from fastmix._core.typing import Array, Floats

Columns = TypeVar("Columns", bound=tuple[Any, ...])

_BLOCK_VALUES = 2**20
_BLOCK_FEATURES = 8192


class Status(IntEnum):
    OK = 0
    CONSTANT = 1
    TOO_FEW_VALUES = 2
    ABSENT_IN_A_CLASS = 3
    NOT_ESTIMABLE = 4


STATUS_NAMES = np.array([status.name.lower().replace("_", " ") for status in Status], dtype=object)


class InfiniteValueError(Exception):
    """Raised inside a block, and worded once the block's place in X is known."""


class Estimates(NamedTuple):
    """The statistic is effect / (error + s0). For several classes, that is the root of F."""

    counts: Array  # (classes, p), of the values present
    mean: Floats  # (classes, p)
    difference: Floats
    effect: Floats  # NaN unless the status is OK
    error: Floats
    df: Floats
    status: Array

    def statistic(self, s0: float = 0.0) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return self.effect / (self.error + s0)


def judge(count: Floats, enough: Array, varies: Array) -> Array:
    """The status of each feature, from its (classes, p) counts."""
    status = (~varies).astype(np.int8)
    if not enough.all():
        status[~enough] = Status.TOO_FEW_VALUES
        status[(count.min(axis=0) == 0) & (count.max(axis=0) > 0)] = Status.ABSENT_IN_A_CLASS
    return status


def by_blocks(table: Table, work: Callable[[Array], Columns], n_threads: int | None) -> Columns:
    """Run `work` on blocks of features in parallel, and join its arrays along their last axis."""
    values = table.values
    n_samples, n_features = values.shape
    n_workers = thread_count(n_threads, n_features * (20.0 * n_samples + 1000))
    parts = cut(n_features, min(_BLOCK_FEATURES, _BLOCK_VALUES // n_samples), n_workers)

    def run(part: slice) -> Columns:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return work(values[:, part])

    try:
        if len(parts) == 1:
            return run(parts[0])
        template = run(slice(0, 1))
        joined = [np.empty((*a.shape[:-1], n_features), a.dtype) for a in template]

        def fill(part: slice) -> None:
            for whole, piece in zip(joined, run(part), strict=True):
                whole[..., part] = piece

        map_tasks(fill, parts, n_workers)
        return tuple.__new__(type(template), joined)
    except InfiniteValueError:
        raise non_finite_error(table, allow_missing=True) from None
