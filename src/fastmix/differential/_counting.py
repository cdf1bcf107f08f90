"""Counts of null statistics, streamed over batches of relabellings and blocks of features."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmix._core.per_feature import Joined
from fastmix._core.progress import Progress
from fastmix._core.store import FEATURES, Store
from fastmix._core.threads import cut, for_each, thread_count
from fastmix._core.typing import Array, Floats, Indices, Mask
from fastmix._kernels import tally
from fastmix._kernels.rank_table import RankTable
from fastmix._kernels.subset_sums import Relabellings
from fastmix.differential._null import Null
from fastmix.differential._relabellings import Plan, compact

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

    ascending: Floats
    positions: Indices  # of each feature's threshold

    @classmethod
    def of(cls, thresholds: Floats, usable: Mask) -> "Scale":
        positions = np.zeros(len(thresholds), np.intp)
        distinct, positions[usable] = np.unique(thresholds[usable], return_inverse=True)
        return cls(distinct, positions)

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


class Tally(NamedTuple):
    """The counts of some features in one batch. Those of other features merge with it."""

    extreme: Array
    defined: Array
    histograms: Array  # rows of counts by rank; 32 bits halve the cache misses, and hold one batch
    runs: Array | None  # as in the kernel's `Coverage`


class Counter(NamedTuple):
    """What counting needs that is the same for all features."""

    null: Null
    sides: tuple[float, float]
    ascending: Floats | None
    pools: bool
    n_threads: int | None

    def tallies(
        self,
        batches: Iterator[Array],
        bar: Progress | None,
        values: Array,
        usable: Mask,
        thresholds: Floats,
        positions: Indices | None,
    ) -> Iterator[Tally]:
        """One for each batch of codes, over features in memory. The next overwrites it."""
        (n_samples, n_features), null = values.shape, self.null
        ranks = None if self.ascending is None else rank_table(self.ascending)
        n_ranks = 1 if ranks is None else ranks.size + 1
        encoded = map(null.encode, batches)
        upcoming: Relabellings | None = next(encoded)
        assert upcoming is not None
        n_workers = thread_count(self.n_threads, null.cost(upcoming.size, n_features))
        n_workers = min(n_workers, max(16, _HISTOGRAM_CELLS // n_ranks))
        longest = min(_BLOCK, _BLOCK_VALUES // n_samples)
        blocks = cut(n_features, longest, 2 * n_workers - 1, multiple=16)
        columns = [usable[block].nonzero()[0] for block in blocks]
        if positions is not None:
            columns = [c[positions[b][c].argsort()] for b, c in zip(blocks, columns, strict=True)]

        def work(task: int, worker: int) -> None:
            nonlocal upcoming
            if task == 0:  # the next batch is drawn while other workers count this one
                upcoming = next(encoded, None)
                return
            block = blocks[task - 1]
            runs = tally.count(
                null.statistics(values[:, block], batch),
                columns[task - 1],
                self.sides,
                thresholds[block],
                extreme[block],
                defined[block],
                ranks,
                histograms[worker] if self.pools else None,
                None if positions is None else positions[block],
            )
            if runs is not None:
                _hold(pending[worker], runs)
            if bar is not None:
                bar.advance(batch.size * (block.stop - block.start))

        extreme, defined = np.empty((2, n_features), np.int64)
        histograms = np.empty((n_workers, n_ranks * self.pools), np.uint32)
        while upcoming is not None:
            batch, extreme[:], defined[:], histograms[:] = upcoming, 0, 0, 0
            pending: list[list[Array]] = [[] for _ in range(n_workers)]
            for_each(work, 1 + len(blocks), n_workers)
            runs = None if positions is None else union([part for held in pending for part in held])
            yield Tally(extreme, defined, histograms, runs)


def _hold(held: list[Array], runs: Array) -> None:
    held.append(runs)
    if sum(part.shape[1] for part in held[1:]) > _PENDING_RUNS + held[0].shape[1]:
        held[:] = [union(held)]


def _tally_block(counter: Counter, codes: Array, *features: Any) -> Tally:
    return next(counter.tallies(iter([codes]), None, *features))


def _tallies_of_store(
    counter: Counter, batches: Iterator[Array], bar: Progress, store: Store, *per_feature: Any
) -> Iterator[Tally]:
    for codes in batches:
        joined, histogram = Joined(store.shape[1]), 0
        held: list[Array] = []
        for part, piece in store.map(
            FEATURES,
            partial(_tally_block, counter, compact(codes)),
            lambda part: tuple(None if array is None else array[part] for array in per_feature),
        ):
            joined.put(part, piece[:2])
            histogram += piece.histograms.sum(axis=0, keepdims=True, dtype=np.uint32)
            if piece.runs is not None:
                _hold(held, piece.runs)
            bar.advance(len(codes) * (part.stop - part.start))
        yield Tally._make((*joined.whole, histogram, union(held) if held else None))


def count_nulls(
    values: Any,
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
    counter = Counter(null, sides, None if scale is None else scale.ascending, pools, n_threads)
    n_ranks = 1 if scale is None else len(scale.ascending) + 1
    positions = scale.positions if scale is not None and steps_down else None
    extreme, defined = np.zeros((2, n_features), np.int64)
    histogram, changes = np.zeros((2, n_ranks), np.int64)
    longest = min(_BATCH, max(64, _BATCH_CODES // n_samples), (2**32 - 1) // n_features)
    tallies: Any = (
        partial(_tallies_of_store, counter) if isinstance(values, Store) else counter.tallies
    )
    for counted in tallies(plan.batches(longest), bar, values, usable, thresholds, positions):
        extreme += counted.extreme
        defined += counted.defined
        for row in counted.histograms if pools else ():
            histogram += row
        if counted.runs is not None:
            starts, stops = counted.runs % n_ranks
            np.add.at(changes, starts, 1)
            np.add.at(changes, stops, -1)
    pooled = scale.reaching(histogram) if scale is not None and pools else None
    return Counts(
        extreme, defined, pooled, None if positions is None else changes.cumsum()[positions]
    )
