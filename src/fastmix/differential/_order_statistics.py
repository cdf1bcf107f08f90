"""Sorted null statistics for SAM, one bounded batch of relabellings at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastmix._core.progress import Progress
from fastmix._core.store import FEATURES, Store
from fastmix._core.threads import cut, for_each, map_tasks, thread_count
from fastmix._core.typing import Array, Floats, Mask
from fastmix._kernels import tally
from fastmix._kernels.rank_table import RankTable
from fastmix.differential._counting import rank_table, reaching
from fastmix.differential._null import Null
from fastmix.differential._relabellings import Plan, compact

_HELD_VALUES = 2**23
_BAND = 512
LARGEST = 1e6  # beyond this, a statistic is infinite but for rounding


def _null_values(
    null: Null,
    codes: Array,
    n_threads: int | None,
    values: Array,
    usable: Mask,
    out: Floats | None = None,
) -> Floats:
    """The statistics of features in memory, shaped (relabellings, usable features)."""
    (n_samples, n_features), batch = values.shape, null.encode(codes)
    n_workers = thread_count(n_threads, 4 * null.cost(batch.size, n_features))
    blocks = cut(n_features, min(4096, 2**18 // n_samples), n_workers, multiple=16)
    columns = [usable[block].nonzero()[0] for block in blocks]
    starts = np.cumsum([0, *map(len, columns)])
    rows = np.empty((batch.size, starts[-1])) if out is None else out

    def write(task: int, _worker: int) -> None:
        statistics = null.statistics(values[:, blocks[task]], batch)
        statistics.write(columns[task], rows[:, starts[task] : starts[task + 1]])

    for_each(write, len(blocks), n_workers)
    return rows


@dataclass
class SortedNulls:
    values: Array | Store
    usable: Mask
    null: Null
    plan: Plan
    n_threads: int | None
    bar: Progress

    def __post_init__(self) -> None:
        self._n_workers = thread_count(
            self.n_threads, 4 * self.null.cost(self.plan.size, len(self.usable))
        )

    def _batches(self) -> Iterator[Floats]:
        """Each batch as a (relabellings, usable features) array with sorted rows."""
        values, usable, n_workers = self.values, self.usable, self._n_workers
        longest = min(max(_HELD_VALUES // len(usable), 12), 256, self.plan.size)
        held = np.empty((longest, np.count_nonzero(usable)))
        for codes in self.plan.batches(longest):
            rows = held[: len(codes)]
            if isinstance(values, Store):
                work, done = partial(_null_values, self.null, compact(codes), self.n_threads), 0
                for _, piece in values.map(FEATURES, work, lambda part: (usable[part],)):
                    rows[:, done : (done := done + piece.shape[1])] = piece
            else:
                _null_values(self.null, codes, self.n_threads, values, usable, rows)
            parts = cut(len(rows), 2**20 // len(usable), n_workers, multiple=1)
            map_tasks(_sort, [rows[part] for part in parts], n_workers)
            self.bar.advance(len(rows))
            yield rows

    def expected_and_reaching(
        self, thresholds: Callable[[], list[Floats]]
    ) -> tuple[Floats, list[Array]]:
        """The mean of each order statistic, and how many null values reach each threshold."""
        total, histogram = self._accumulate(rank_table(np.sort(np.concatenate(thresholds()))))
        ascending, counts = np.sort(np.concatenate(thresholds())), reaching(histogram)
        return total / self.plan.size, [counts[ascending.searchsorted(t)] for t in thresholds()]

    def _accumulate(self, ranks: RankTable) -> tuple[Floats, Array]:
        total = np.zeros(np.count_nonzero(self.usable))
        histogram = np.zeros(ranks.size + 1, np.int64)
        narrow = np.zeros((min(self._n_workers, 4), len(histogram)), np.uint32)
        bands = cut(len(total), _BAND)

        def add(rows: Floats, limits: Floats, task: int, worker: int) -> None:
            # The same band of each sorted row falls on the same few thresholds.
            band = rows[:, bands[task]].copy()
            tally.add_ranks(ranks, band.ravel(), narrow[worker])
            total[bands[task]] += band.clip(*limits, out=band).sum(axis=0)

        for rows in self._batches():
            for_each(partial(add, rows, _finite_limits(rows)), len(bands), len(narrow))
            for counts in narrow:
                histogram += counts
            narrow.fill(0)
        return total, histogram

    def median_outside(self, lower: Floats, upper: Floats) -> Floats:
        """For each pair of cut-offs, the median count of null values below or reaching them."""
        n_usable = np.count_nonzero(self.usable)
        counts = [
            (row.searchsorted(lower) + n_usable - row.searchsorted(upper)).astype(np.int32)
            for rows in self._batches()
            for row in rows
        ]
        return np.median(counts, axis=0)


def _finite_limits(rows: Floats) -> Floats:
    """In a mean, an infinite statistic counts as the most extreme finite one of its row."""
    limits = np.array([rows[:, :1], rows[:, -1:]])
    for row in (np.abs(limits) > LARGEST).any(axis=(0, 2)).nonzero()[0]:
        finite = rows[row, np.abs(rows[row]) <= LARGEST]
        limits[:, row, 0] = finite[[0, -1]] if len(finite) else 0
    return limits


def _sort(rows: Floats) -> None:
    """A relabelling that leaves some features no statistic has its others stretched to fill."""
    rows.sort()
    for row in np.isnan(rows[:, -1]).nonzero()[0]:
        n_defined = rows[row].searchsorted(np.nan)
        picks = (np.arange(rows.shape[1]) + 0.5) * (n_defined / rows.shape[1])
        rows[row] = rows[row, picks.astype(np.intp)] if n_defined else 0
