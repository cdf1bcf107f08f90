"""Counts of null statistics, streamed over batches of relabellings and blocks of features."""

from typing import NamedTuple

import numpy as np

from fastmix._core.progress import Progress
from fastmix._core.threads import cut, for_each, thread_count
from fastmix._core.typing import Array, Floats, Indices, Mask
from fastmix._kernels import tally
from fastmix._kernels.rank_table import RankTable
from fastmix._kernels.subset_sums import Relabellings
from fastmix.differential._null import Null
from fastmix.differential._relabellings import Plan

_BATCH = 4096  # relabellings, and fewer if they would pass _BATCH_CODES
_BATCH_CODES = 2**20
_BLOCK = 1024  # features, and fewer if they would pass _BLOCK_VALUES
_BLOCK_VALUES = 2**18
_PENDING_RUNS = 2**16
_HISTOGRAM_CELLS = 2**23  # over all workers


def rank_table(ascending: Floats) -> RankTable:
    quartiles = ascending[[len(ascending) // 4, len(ascending) * 3 // 4]]
    return RankTable(ascending, float(np.abs(quartiles).mean().clip(1e-100, 1e100)))


def reaching(histogram: Array) -> Array:
    """From counts by rank, how many values reach each of the ascending thresholds."""
    return histogram[:0:-1].cumsum()[::-1]


class Scale(NamedTuple):
    """The distinct thresholds of the usable features, against which every null score is ranked."""

    table: RankTable
    positions: Indices  # of each feature's threshold

    @classmethod
    def of(cls, thresholds: Floats, usable: Mask) -> "Scale":
        positions = np.zeros(len(thresholds), np.intp)
        distinct, positions[usable] = np.unique(thresholds[usable], return_inverse=True)
        return cls(rank_table(distinct), positions)

    def reaching(self, histogram: Array) -> Array:
        """How many of the ranked values reach each feature's threshold."""
        return reaching(histogram)[self.positions]


class Counts(NamedTuple):
    """One entry for each feature."""

    extreme: Array  # relabellings that reach the feature's own threshold
    defined: Array  # relabellings that give it a statistic
    pooled: Array | None  # null scores of all features that reach its threshold
    stepped: Array | None  # relabellings whose maximum over it and weaker features does


def union(runs: list[Array]) -> Array:
    """Merge (2, n) arrays of starts and stops into disjoint runs."""
    starts, stops = np.sort(np.concatenate(runs, axis=1), axis=1)
    # Sorted apart, a start beyond the stop before it still marks a gap.
    opens = np.ones(len(starts) + 1, bool)
    opens[1:-1] = starts[1:] > stops[:-1]
    return np.array([starts[opens[:-1]], stops[opens[1:]]])


def count_nulls(
    values: Array,
    usable: Mask,
    null: Null,
    plan: Plan,
    sides: tuple[float, float],
    thresholds: Floats,
    scale: Scale | None,
    pools: bool,
    steps_down: bool,
    n_threads: int | None,
    bar: Progress,
) -> Counts:
    """Integer counts commute, so neither the blocks nor the workers affect them."""
    n_samples, n_features = values.shape
    n_ranks = 1 if scale is None else scale.table.size + 1
    n_workers = thread_count(n_threads, null.cost(plan.size, n_features))
    n_workers = min(n_workers, max(16, _HISTOGRAM_CELLS // n_ranks))
    blocks = cut(
        n_features, min(_BLOCK, _BLOCK_VALUES // n_samples), 2 * n_workers - 1, multiple=16
    )
    columns = [usable[block].nonzero()[0] for block in blocks]
    positions = scale.positions if scale is not None and steps_down else None
    if positions is not None:
        columns = [c[positions[b][c].argsort()] for b, c in zip(blocks, columns, strict=True)]

    extreme, defined = np.zeros((2, n_features), np.int64)
    histograms = np.zeros((n_workers, n_ranks if pools else 0), np.uint32)
    histogram = np.zeros(histograms.shape[1], np.int64)
    changes = np.zeros(n_ranks, np.int64)
    pending: list[list[Array]] = [[] for _ in range(n_workers)]
    longest = min(_BATCH, max(64, _BATCH_CODES // n_samples), (2**32 - 1) // n_features)
    batches = null.batches(plan, longest)
    upcoming: Relabellings | None = next(batches)

    def work(task: int, worker: int) -> None:
        nonlocal upcoming
        if task == 0:  # the next batch is drawn while other workers count this one
            upcoming = next(batches, None)
            return
        block = blocks[task - 1]
        runs = tally.count(
            null.statistics(values[:, block], batch),
            columns[task - 1],
            sides,
            thresholds[block],
            extreme[block],
            defined[block],
            None if scale is None else scale.table,
            histograms[worker] if pools else None,
            None if positions is None else positions[block],
        )
        if runs is not None:
            held = pending[worker]
            held.append(runs)
            if sum(part.shape[1] for part in held[1:]) > _PENDING_RUNS + held[0].shape[1]:
                held[:] = [union(held)]
        bar.advance(batch.size * (block.stop - block.start))

    while upcoming is not None:
        batch = upcoming
        for_each(work, 1 + len(blocks), n_workers)
        for narrow in histograms:  # 32 bits halve the cache misses, and hold one batch
            histogram += narrow
        histograms.fill(0)
        if steps_down:
            starts, stops = union([part for held in pending for part in held]) % n_ranks
            np.add.at(changes, starts, 1)
            np.add.at(changes, stops, -1)
            pending = [[] for _ in range(n_workers)]

    pooled = scale.reaching(histogram) if scale is not None and pools else None
    return Counts(
        extreme, defined, pooled, None if positions is None else changes.cumsum()[positions]
    )
