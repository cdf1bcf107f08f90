"""From starts to the best fit of a problem."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fastmix._core.em import Run, Stopping, best_run, resume, run_from
from fastmix._core.exceptions import ImpossibleModelError
from fastmix._core.progress import Progress
from fastmix._core.random import task_streams
from fastmix._core.resampling import run_tasks
from fastmix._core.typing import Codes, Floats
from fastmix._kernels.family import Family
from fastmix.mixture._partitions import METHODS, Partition
from fastmix.mixture._problem import Problem

INIT_PARAMS = ("auto", *METHODS)

# The short runs of one "auto" start, and how many steps the best of them then get.
_CANDIDATES = (
    "kmeans",
    "ward",
    "quantiles",
    "random",
    "kmeans",
    "k-means++",
    "pca",
    "random",
    "random_from_data",
    "k-means++",
)
_ROUNDS = ((9, 3), (30, 3))
_SUBSAMPLE = 2000
_SAMPLES_A_MEAN = 25  # in a subsample, for each coordinate of each mean
_SPARE_STARTS = 9  # tried, one at a time, while every start has collapsed
_SPLIT_PASSES_FROM = 1e8  # multiply-adds a step at which threads share a pass, not the starts


def _ranked(runs: list[Run]) -> list[Run]:
    """Runs near the same optimum keep their order, so rounding does not renumber components."""
    return sorted(runs, key=lambda run: run.merit(2), reverse=True)


class Search:
    """`given` holds initial values in the units of X, which override those of any start."""

    def __init__(
        self,
        problem: Problem,
        family: Family,
        stopping: Stopping,
        given: dict[str, Floats],
        n_workers: int,
        bar: Progress | None,
    ) -> None:
        self._problem, self._family, self._stopping = problem, family, stopping
        self._given, self._n_workers, self._bar = given, n_workers, bar

    def _start(self, partition: Partition | None) -> Floats:
        problem, family = self._problem, self._family
        start = (
            np.zeros(family.n_parameters) if partition is None else problem.start(family, partition)
        )
        problem.impose(start, self._given)
        return start

    def _run(self, start: Floats) -> Run:
        return run_from(self._family, start, self._stopping, self._bar)

    def from_given_values(self) -> Run:
        return self._run(self._start(None))

    def from_labels(self, labels: Codes) -> Run:
        return self._run(
            self._start(self._problem.partitioner(self._n_workers).from_labels(labels))
        )

    def from_given_means(self) -> Run:
        partitioner = self._problem.partitioner(self._n_workers)
        return self._run(self._start(partitioner.from_means(self._given["means"])))

    def _from_method(self, method: str, rng: "np.random.Generator") -> Run:
        if method != "auto":
            return self._run(
                self._start(self._problem.partitioner(self._n_workers).draw(method, rng))
            )
        samples = self._problem.units.samples
        size = max(_SUBSAMPLE, _SAMPLES_A_MEAN * self._problem.n_components * samples.n_features)
        if samples.n_samples <= 2 * size:
            return self._race(self._candidates(rng), _ROUNDS)

        # A subsample can miss a rare cluster, so its winner meets a start from all samples.
        starts = [self._start(self._problem.partitioner(self._n_workers).draw("k-means++", rng))]
        smaller = self._problem.on_rows(self._problem.units.draw_rows(size, rng))
        family = smaller.family(self._n_workers)
        search = Search(smaller, family, self._stopping, self._given, self._n_workers, self._bar)
        with suppress(ImpossibleModelError):
            starts.append(search._from_method("auto", rng).parameters)
        return self._race(starts, ((3, 2),))

    def _candidates(self, rng: "np.random.Generator") -> Iterator[Floats]:
        partitioner, seen = self._problem.partitioner(self._n_workers), set()
        for method in _CANDIDATES:
            partition = partitioner.draw(method, rng)
            # Methods often find the same partition, under other numbers.
            signature = np.sort(partition.centres.sum(axis=1)).astype(np.float32).tobytes()
            if signature not in seen:
                seen.add(signature)
                yield self._start(partition)

    def _race(self, starts: Iterable[Floats], rounds: tuple[tuple[int, int], ...]) -> Run:
        """Each round is (steps in all, survivors). The best is finished, unless it collapses."""
        family, stopping = self._family, self._stopping
        runs: list[Run] = []
        for number, (n_steps, n_kept) in enumerate(rounds):
            brief = stopping._replace(max_iter=min(n_steps, stopping.max_iter))
            for start in starts if number == 0 else ():
                runs = _ranked([*runs, run_from(family, start, brief, self._bar)])[:n_kept]
            runs = _ranked([resume(family, run, brief, self._bar) for run in runs])[:n_kept]
        finished = []
        for run in runs:
            finished.append(resume(family, run, stopping, self._bar))
            if not finished[-1].collapsed:
                break
        return _ranked(finished)[0]

    def from_random_starts(
        self, method: str, n_init: int, rng: "np.random.Generator", executor: Any
    ) -> Run:
        n_workers = self._n_workers
        shares_starts = n_workers > 1 and n_init > 1 and self._family.cost < _SPLIT_PASSES_FROM
        by_aitken = self._stopping.least_step is None
        # A numeric tol asks for scikit-learn's procedure.
        method = "kmeans" if method == "auto" and not by_aitken else method
        own = partial(_run_own_start, self._problem, self._stopping, self._given)
        run = (
            self._from_method
            if n_init == 1
            else partial(own, 1 if shares_starts else n_workers, self._bar)
        )
        if n_init > 1 and executor is not None:
            task = partial(_numbered_start, partial(own, 1, None, method))
            runs = run_tasks(
                task,
                n_init,
                rng,
                None,
                None if self._bar is None else self._bar.show,
                "starts",
                executor,
            )
            best = max(runs, key=lambda run: run.merit())
        else:
            streams = [rng] if n_init == 1 else task_streams(rng, n_init)
            best = best_run(
                [partial(run, method, s) for s in streams], n_workers if shares_starts else 1
            )
        for spare in range(_SPARE_STARTS if by_aitken else 0):
            if not best.collapsed:
                break
            best = _ranked([best, run(_CANDIDATES[-1 - spare], rng)])[0]
        return best


def _run_own_start(
    problem: Problem,
    stopping: Stopping,
    given: dict[str, Floats],
    n_workers: int,
    bar: Progress | None,
    method: str,
    stream: "np.random.Generator",
) -> Run:
    """A family can grow cautious during a run, so each start gets its own."""
    search = Search(problem, problem.family(n_workers), stopping, given, n_workers, bar)
    return search._from_method(method, stream)


def _numbered_start(
    start: "Callable[[np.random.Generator], Run]", _: int, stream: "np.random.Generator"
) -> Run:
    return start(stream)
