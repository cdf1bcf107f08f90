"""Recursive feature elimination with a linear support vector machine."""

from typing import Any, Self

import numpy as np

from fastmix._core.options import check_choice, check_integer, check_number
from fastmix._core.per_sample import Labels
from fastmix._core.progress import Progress
from fastmix._core.resampler import Fold, Resampler, halving
from fastmix._core.table import Table
from fastmix._core.typing import Data, Floats, Indices, Mask
from fastmix.classify._elimination import Elimination, first_gram
from fastmix.classify._linear import training_data
from fastmix.classify._machines import Machines, class_scores, sample_costs
from fastmix.classify._svm import MarginClassifier, SupportVectorClassifier

_CURVE_CELLS = 2**24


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
        (sizes, n_kept), (centre, gram) = self._rounds(p), first_gram(table)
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
        self._start = first_gram(table)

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
