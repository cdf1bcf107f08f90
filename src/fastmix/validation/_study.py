"""One classifier on one data set, and the resamples of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastmix._core.estimator import clone
from fastmix._core.folds import Split, as_splits, as_subjects, dealing_order
from fastmix._core.options import check_integer, is_integer
from fastmix._core.per_sample import Labels
from fastmix._core.random import task_streams
from fastmix._core.resampler import Fold, Resampler, table_and_container
from fastmix._core.resampling import Workers
from fastmix._core.table import Table
from fastmix._core.typing import Codes, Data, Floats, Indices
from fastmix.classify._linear import training_data

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Study:
    resampler: Resampler
    labels: Labels
    subjects: Codes | None
    workers: Workers  # which share `resampler`

    @classmethod
    def of(
        cls,
        estimator: Any,
        X: Data,
        y: Data,
        groups: Data,
        n_threads: int | None,
        progress: bool | None,
        executor: Any,
    ) -> "Study":
        table, container = table_and_container(estimator, X)
        labels = training_data(table, y)[1]
        resampler = resampler_for(clone(estimator), table, container)
        return cls(
            resampler,
            labels,
            as_subjects(groups, table),
            Workers(resampler, n_threads, progress, executor),
        )

    def here(self, resampler: Resampler) -> "Study":
        """The same samples and labels, on our own threads."""
        workers = Workers(resampler, self.workers.n_threads, self.workers.progress)
        return replace(self, resampler=resampler, workers=workers)

    @property
    def owners(self) -> Codes:
        """The subject of each sample."""
        return (
            np.arange(len(self.labels.codes), dtype=np.int32)
            if self.subjects is None
            else self.subjects
        )

    def folds(self, cv: Any, n_repeats: int, rng: "np.random.Generator") -> list[Split]:
        if check_integer("n_repeats", n_repeats) > 1 and not is_integer(cv):
            raise ValueError("n_repeats needs cv to be a fold count; a splitter repeats itself.")
        table = self.resampler.table
        return [
            split
            for _ in range(n_repeats)
            for split in as_splits(cv, table, self.labels, rng, self.subjects)
        ]

    def random_splits(
        self, n_splits: int, test_share: float, rng: "np.random.Generator"
    ) -> list[Split]:
        """Subjects are lined up by class, and held out at even steps from a random start."""
        splits = []
        for _ in range(n_splits):
            place, n_subjects = dealing_order(self.labels.codes, rng, self.subjects)
            n_held = min(max(round(test_share * n_subjects), 1), n_subjects - 1)
            held = np.isin(
                place, ((np.arange(n_held) + rng.random()) * n_subjects / n_held).astype(int)
            )
            splits.append((np.flatnonzero(~held), np.flatnonzero(held)))
        return splits

    def bootstrap(self, n_resamples: int, rng: "np.random.Generator") -> list[Split]:
        """Subjects drawn with replacement. Those not drawn are the test set."""
        owners = self.owners
        splits: list[Split] = []
        n_subjects = int(owners.max()) + 1
        while len(splits) < n_resamples:
            times = np.bincount(rng.integers(n_subjects, size=n_subjects), minlength=n_subjects)[
                owners
            ]
            if not times.all():
                splits.append(
                    (np.repeat(np.arange(len(owners)), times), np.flatnonzero(times == 0))
                )
        return splits

    def shuffled(self, rng: "np.random.Generator") -> "Study":
        """Labels move with whole subjects, or within subjects if those have several."""
        codes, owners = self.labels.codes, self.owners
        of_subject = np.empty(owners.max() + 1, np.int32)
        of_subject[owners] = codes
        if (of_subject[owners] == codes).all():
            codes = rng.permutation(of_subject)[owners]
        else:
            codes = codes.copy()
            codes[owners.argsort(kind="stable")] = codes[
                np.lexsort((rng.random(len(codes)), owners))
            ]
        return replace(self, labels=self.labels._replace(codes=codes))

    def run(
        self,
        work: Callable[[Resampler, Fold], Outcome],
        splits: list[Split],
        rng: "np.random.Generator",
    ) -> list[Outcome | None]:
        """`work` on each split. None where the training rows are all of one class."""
        folds = {
            number: Fold(self.labels, train, test, self._together(train), None, stream)
            for number, ((train, test), stream) in enumerate(
                zip(splits, task_streams(rng, len(splits)), strict=True)
            )
            if np.ptp(self.labels.codes[train])
        }
        waiting, workers = list(folds.values()), self.workers
        if workers.are_remote:
            found = workers.run([partial(_prepare_and_work, work, f) for f in waiting], "resamples")
        else:
            found = []
            for start in range(0, len(waiting), self.resampler.sets_at_once):
                batch = waiting[start : start + self.resampler.sets_at_once]
                shared = self.resampler.prepare(
                    self.labels, [f.train for f in batch], workers.n_threads
                )
                tasks = [
                    partial(_work, work, f._replace(shared=s))
                    for f, s in zip(batch, shared, strict=True)
                ]
                found += workers.run(tasks, "resamples")
        return list(map(dict(zip(folds, found, strict=True)).get, range(len(splits))))

    def _together(self, train: Indices) -> Codes | None:
        subjects = self.owners[train]
        return subjects if np.bincount(subjects).max() > 1 else None

    def repeat(
        self,
        task: "Callable[[Study, int, np.random.Generator], Outcome]",
        n_tasks: int,
        rng: "np.random.Generator",
        description: str,
    ) -> list[Outcome]:
        """task(this study on one worker, its number, its own stream), in order."""
        calls = [
            partial(_on_one_worker, task, self.labels, self.subjects, number, stream)
            for number, stream in enumerate(task_streams(rng, n_tasks))
        ]
        return self.workers.run(calls, description)

    def only_class(self, split: Split) -> Indices:
        """What a training set of one class predicts."""
        return np.full(len(split[1]), self.labels.codes[split[0][0]], np.intp)


def predict(resampler: Resampler, fold: Fold) -> tuple[Indices, Floats | None]:
    return resampler.predict(fold)


def _work(work: Callable[[Resampler, Fold], Outcome], fold: Fold, resampler: Resampler) -> Outcome:
    return work(resampler, fold)


def _prepare_and_work(
    work: Callable[[Resampler, Fold], Outcome], fold: Fold, resampler: Resampler
) -> Outcome:
    return work(resampler, fold._replace(shared=resampler.prepare(fold.labels, [fold.train], 1)[0]))


def _on_one_worker(
    task: "Callable[[Study, int, np.random.Generator], Outcome]",
    labels: Labels,
    subjects: Codes | None,
    number: int,
    stream: "np.random.Generator",
    resampler: Resampler,
) -> Outcome:
    return task(Study(resampler, labels, subjects, Workers(resampler, 1, False)), number, stream)


def resampler_for(estimator: Any, table: Table, frame: Any = None) -> Resampler:
    # A subclass may fit in its own way, which the shortcuts would bypass.
    is_ours = type(estimator).__module__.startswith("fastmix.") and hasattr(estimator, "_resampler")
    return estimator._resampler(table) if is_ours else Resampler(estimator, table, frame)
