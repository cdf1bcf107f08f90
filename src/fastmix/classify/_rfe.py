"""Recursive feature elimination with a linear support vector machine."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from fastmix._core.options import check_choice, check_integer, check_number
from fastmix._core.per_sample import Labels
from fastmix._core.progress import Progress
from fastmix._core.resampler import Fold, Resampler, halving
from fastmix._core.table import Table, require_moderate
from fastmix._core.typing import Data, Floats, Indices, Mask
from fastmix._kernels.dual import drop_weakest, read_features
from fastmix._kernels.matrix import Matrix
from fastmix.classify._gram import (
    Kernel,
    checked_inner_products,
    inner_products,
    typical_sample,
    weights_of,
)
from fastmix.classify._linear import training_data
from fastmix.classify._machines import LARGEST_GRAM, Machines, class_scores, sample_costs
from fastmix.classify._svm import MarginClassifier, SupportVectorClassifier

_COMPACT_VALUES = 2**22  # the surviving genes are copied out once they are this few values
_FRESH_GRAM = 1e-3  # downdating stops when the trace has fallen to this share of a fresh one's
_CURVE_CELLS = 2**24


class Elimination:
    """The genes in order, of which the first `size` survive, and the machines on those."""

    def __init__(
        self, table: Table, centre: Floats, gram: Floats | None, machines: Machines
    ) -> None:
        """`gram` is over all genes, or None if there are too many samples for one."""
        self._values, self._centre, self.machines = table.values, centre, machines
        self.size = table.values.shape[1]
        self.order = np.arange(self.size)
        self._gram = None if gram is None else gram.copy()
        self._fresh_trace = 0.0 if gram is None else gram.trace()
        self._compact: Floats | None = None  # (genes, samples), centred, in the order of `order`

    def _columns(self) -> Indices:
        return self.order[: self.size]

    def weights(self) -> Floats:
        """Of the survivors, shaped (machines, size)."""
        if self._compact is not None:
            return self.machines.betas @ self._compact[: self.size].T
        return weights_of(self._values, self._centre, self.machines.betas)[:, self._columns()]

    def margins(self, rows: Indices) -> Floats:
        if self._gram is not None:
            return self._gram[rows] @ self.machines.betas.T + self.machines.intercepts
        held_out = self._values[np.ix_(rows, self._columns())] - self._centre[self._columns()]
        return held_out @ self.weights().T + self.machines.intercepts

    def _products(self, start: int, stop: int) -> Floats:
        if self._compact is None:
            return inner_products(self._values, self._centre, self.order[start:stop])
        return self._compact[start:stop].T @ self._compact[start:stop]

    def _compact_if_small(self) -> None:
        if self._compact is None and self.size * len(self._values) <= _COMPACT_VALUES:
            self._compact = np.empty((self.size, len(self._values)))
            read_features(Matrix(self._values), self._columns(), self._centre, self._compact)

    def _shrink_to(self, size: int) -> None:
        gram, before = self._gram, self.size
        if size == before - 1:
            self._compact_if_small()
        if gram is not None and self._compact is not None and size == before - 1:
            drop_weakest(self._compact[:before], self.order, self.machines.betas, gram)
        else:
            best_first = np.argsort(-np.sum(self.weights() ** 2, axis=0))
            best_first[:size].sort()  # so that X is read in order
            best_first[size:].sort()
            self.order[:before] = self.order[best_first]
            if self._compact is not None:
                self._compact = self._compact[best_first[: before if 2 * size > before else size]]
            if gram is not None and 2 * size > before:
                gram -= self._products(size, before)
        self.size = size
        if gram is not None and (
            2 * size <= before or gram.trace() < _FRESH_GRAM * self._fresh_trace
        ):
            self._compact_if_small()
            self._gram = self._products(0, size)
            self._fresh_trace = self._gram.trace()

    def run(self, sizes: Indices) -> Iterator[int]:
        """Yields each size, descending, once the machines fit it."""
        for size in sizes.tolist():
            if size < self.size:
                self._shrink_to(size)
            if self._gram is not None:
                self.machines.solve(self._gram)
            else:
                columns = self._columns()
                self.machines.solve_in_parts(
                    self._values[:, columns], self._centre[columns], Kernel("linear")
                )
            yield size


def _start(table: Table) -> tuple[Floats, Floats | None]:
    centre = typical_sample(table)
    if len(table.values) <= LARGEST_GRAM:
        return centre, checked_inner_products(table, centre)
    require_moderate(table)
    return centre, None


class SVMRFE(MarginClassifier):
    """Recursive feature elimination (Guyon, Weston, Barnhill and Vapnik 2002).

    Each round fits a linear support vector machine, starting from the last one, and drops the genes
    of smallest squared weight, summed over pairs of classes. Weights depend on units, so genes
    should be on one scale.

    Parameters
    ----------
    n_features : int or None
        The genes to keep. None ranks all the way down, and keeps the first list of at most half.
    schedule : "halve", "one" or list of sizes
        "halve" goes from p to the power of two below it, and then halves.
    C, class_weight, tol
        As in `SupportVectorClassifier`.

    Attributes
    ----------
    ranking_ : (n_features,) array
        1 for the last genes left, 2 for those dropped in the last round, and so on.
    support_ : (n_features,) bool array
    sizes_ : array
        The genes in each round.
    coef_ : (n_pairs, n_features) array
        Zero outside `support_`.
    intercept_, converged_

    Examples
    --------
    >>> X, y = np.random.default_rng(0).normal(size=(30, 16)), np.arange(30) % 2
    >>> X[:, 5] += 9 * y
    >>> model = SVMRFE().fit(X, y)
    >>> model.sizes_.tolist(), model.ranking_.argmin().item()
    ([16, 8, 4, 2, 1], 5)
    """

    ranking_: Indices
    support_: Mask
    sizes_: Indices
    coef_: Floats

    def __init__(
        self,
        n_features: int | None = None,
        C: float = 1.0,
        schedule: Any = "halve",
        *,
        class_weight: Any = None,
        tol: float = 1e-6,
        progress: bool | None = None,
    ) -> None:
        self.n_features = n_features
        self.C = C
        self.schedule = schedule
        self.class_weight = class_weight
        self.tol = tol
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # it drops half the features, however few there are
        return tags

    def _schedule(self, p: int) -> Indices:
        if isinstance(self.schedule, str):
            halves = check_choice("schedule", self.schedule, ("halve", "one")) == "halve"
            return halving(p) if halves else np.arange(p, 0, -1)
        if not np.iterable(self.schedule):
            raise ValueError(
                f"schedule must be 'halve', 'one' or a list of sizes; got {self.schedule!r}."
            )
        sizes = [min(check_integer("Each size in schedule", size), p) for size in self.schedule]
        return np.unique([p, *sizes])[::-1]

    def _rounds(self, p: int) -> tuple[Indices, int]:
        """The sizes to go through, and the one to keep."""
        sizes = self._schedule(p)
        if self.n_features is None:
            return sizes, int(max(sizes[sizes <= p // 2], default=sizes[-1]))
        if check_integer("n_features", self.n_features) > p:
            raise ValueError(f"n_features={self.n_features} is more than X's {p} feature(s).")
        return np.append(sizes[sizes > self.n_features], self.n_features), self.n_features

    def _machines(self, labels: Labels, counts: Floats) -> Machines:
        return Machines(labels, sample_costs(self, labels, counts), check_number("tol", self.tol))

    def fit(self, X: Data, y: Data) -> Self:
        """Fit to samples x features `X` and class labels `y`."""
        table, labels = training_data(X, y)
        n, p = table.values.shape
        (sizes, n_kept), (centre, gram) = self._rounds(p), _start(table)
        machines = self._machines(labels, np.ones(n))
        elimination = Elimination(table, centre, gram, machines)
        weights = np.zeros((len(machines.betas), p))
        with Progress(self.progress, len(sizes), "rounds") as bar:
            for size in elimination.run(sizes):
                if size == n_kept:
                    weights[:, elimination.order[:size]] = elimination.weights()
                    intercepts = machines.intercepts.copy()
                bar.advance()
        machines.intercepts = intercepts
        machines.report()
        place = elimination.order.argsort()
        self._commit(
            table,
            classes_=labels.classes,
            ranking_=1 + sizes[::-1].searchsorted(place, side="right"),
            support_=place < n_kept,
            sizes_=sizes,
            **self._linear_attributes(centre, weights, machines),
        )
        return self

    def _resampler(self, table: Table) -> Resampler:
        return EliminationResampler(self, table)


class EliminationResampler(Resampler):
    """All resamples share the first Gram matrix. Held-out rows are in it, with no weight."""

    def __init__(self, estimator: SVMRFE, table: Table) -> None:
        super().__init__(estimator, table)
        self._start = _start(table)

    def _scores(self, fold: Fold, rounds: Indices, wanted: Indices) -> tuple[list[Floats], Indices]:
        counts = np.bincount(fold.train, minlength=len(self.table.values)).astype(np.float64)
        machines = self.estimator._machines(fold.labels, counts)
        elimination = Elimination(self.table, *self._start, machines)
        is_wanted = set(wanted.tolist())
        margins = (
            elimination.margins(fold.test) for size in elimination.run(rounds) if size in is_wanted
        )
        return [class_scores(each, machines.n_classes) for each in margins], elimination.order

    def predict(self, fold: Fold) -> tuple[Indices, Floats]:
        sizes, n_kept = self.estimator._rounds(self.table.values.shape[1])
        scores = self._scores(fold, sizes[sizes >= n_kept], np.array([n_kept]))[0][0]
        return scores.argmax(axis=1), scores

    def default_sizes(self) -> Indices:
        p = self.table.values.shape[1]
        sizes = self.estimator._rounds(p)[0]
        return sizes if len(sizes) * p <= _CURVE_CELLS else halving(p)

    def path(self, fold: Fold, sizes: Indices) -> tuple[Indices, Indices]:
        rounds = np.union1d(self.estimator._schedule(self.table.values.shape[1]), sizes)[::-1]
        scores, order = self._scores(fold, rounds[rounds >= sizes[-1]], sizes)
        return np.argmax(scores, axis=2), order

    def without_selection(self) -> SupportVectorClassifier:
        model = self.estimator
        return SupportVectorClassifier(model.C, class_weight=model.class_weight, tol=model.tol)
