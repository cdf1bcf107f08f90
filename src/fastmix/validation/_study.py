"""One classifier on one data set, and the resamples of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from fastmix._core.estimator import Estimator, clone
from fastmix._core.folds import Split, as_splits, as_subjects, dealing_order
from fastmix._core.options import check_integer, is_integer
from fastmix._core.per_sample import Labels
from fastmix._core.resampler import Fold, Resampler
from fastmix._core.resampling import run_tasks
from fastmix._core.table import Table
from fastmix._core.typing import Codes, Data, Indices
from fastmix.classify._linear import training_data

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Study:
    resampler: Resampler
    labels: Labels
    subjects: Codes | None
    n_threads: int | None
    progress: bool | None

    @classmethod
    def of(
        cls,
        estimator: Any,
        X: Data,
        y: Data,
        groups: Data,
        n_threads: int | None,
        progress: bool | None,
    ) -> "Study":
        # Another library's pipeline may want the frame itself, text columns and gaps included.
        keeps_frame = hasattr(X, "columns") and not isinstance(estimator, Estimator)
        if keeps_frame:
            table = Table(np.broadcast_to(0.0, X.shape), None, getattr(X, "index", None))
            labels = training_data(table, y)[1]
        else:
            table, labels = training_data(X, y)
        resampler = resampler_for(clone(estimator), table, X if keeps_frame else None)
        return cls(resampler, labels, as_subjects(groups, table), n_threads, progress)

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
        self, work: Callable[[Fold], Outcome], splits: list[Split], rng: "np.random.Generator"
    ) -> list[Outcome | None]:
        """`work` on each split. None where the training rows are all of one class."""
        usable = [i for i, (train, _) in enumerate(splits) if np.ptp(self.labels.codes[train])]
        outcomes: list[Outcome | None] = [None] * len(splits)
        for start in range(0, len(usable), self.resampler.sets_at_once):
            batch = usable[start : start + self.resampler.sets_at_once]
            for number, outcome in zip(
                batch, self._run_batch(work, [splits[i] for i in batch], rng), strict=True
            ):
                outcomes[number] = outcome
        return outcomes

    def _run_batch(
        self, work: Callable[[Fold], Outcome], splits: list[Split], rng: "np.random.Generator"
    ) -> list[Outcome]:
        shared = self.resampler.prepare(self.labels, [train for train, _ in splits], self.n_threads)

        def task(number: int, stream: "np.random.Generator") -> Outcome:
            train, test = splits[number]
            subjects = self.owners[train]
            together = subjects if np.bincount(subjects).max() > 1 else None
            return work(Fold(self.labels, train, test, together, shared[number], stream))

        return run_tasks(task, len(splits), rng, self.n_threads, self.progress, "resamples")

    def only_class(self, split: Split) -> Indices:
        """What a training set of one class predicts."""
        return np.full(len(split[1]), self.labels.codes[split[0][0]], np.intp)


def resampler_for(estimator: Any, table: Table, frame: Any = None) -> Resampler:
    # A subclass may fit in its own way, which the shortcuts would bypass.
    is_ours = type(estimator).__module__.startswith("fastmix.") and hasattr(estimator, "_resampler")
    return estimator._resampler(table) if is_ours else Resampler(estimator, table, frame)
