"""The observed effect of each feature, and whether it can be tested."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fastmix._core.per_feature import Columns, Effort, by_features
from fastmix._core.table import Table
from fastmix._core.typing import Array, Floats

_BLOCK_VALUES = 2**20
_BLOCK_FEATURES = 8192


class Status(IntEnum):
    OK = 0
    CONSTANT = 1
    TOO_FEW_VALUES = 2
    ABSENT_IN_A_CLASS = 3
    NOT_ESTIMABLE = 4


STATUS_NAMES = np.array([status.name.lower().replace("_", " ") for status in Status], dtype=object)


class Estimates(NamedTuple):
    """The statistic is effect / (error + s0). For several classes, that is the root of F."""

    counts: Array  # (classes, p), of the values present
    mean: Floats  # (classes, p)
    difference: Floats
    effect: Floats  # NaN unless the status is OK
    error: Floats
    df: Floats
    status: Array
    deviations: Floats  # (classes, p) within unpaired classes; otherwise (0, p)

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
    """`work` that takes about one pass over its block of features."""
    n_samples = len(table.values)
    longest = min(_BLOCK_FEATURES, _BLOCK_VALUES // n_samples)
    return by_features(table, work, Effort(20.0 * n_samples + 1000, longest), n_threads)
