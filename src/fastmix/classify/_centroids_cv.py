"""Nearest shrunken centroids with the threshold chosen by cross-validation."""

from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastmix._core.folds import Split, as_splits, as_subjects
from fastmix._core.limits import require_memory
from fastmix._core.moments import sets_at_once
from fastmix._core.options import check_choice, check_integer, is_integer
from fastmix._core.per_sample import Labels
from fastmix._core.progress import Progress
from fastmix._core.random import as_generator
from fastmix._core.results import frame
from fastmix._core.store import Store
from fastmix._core.table import Table, as_floats
from fastmix._core.threads import map_tasks, thread_count
from fastmix._core.typing import Data, Floats, Indices, Seed
from fastmix.classify._centroids import CentroidClassifier
from fastmix.classify._linear import training_data
from fastmix.classify._shrinkage import ClassMoments, Rule

if TYPE_CHECKING:
    import pandas as pd


def _check_thresholds(thresholds: Any, largest_offset: float, n_classes: int) -> Floats:
    if is_integer(thresholds):
        size = check_integer("thresholds", thresholds)
        require_memory(32 * size * n_classes, f"thresholds={size}", "Ask for fewer.")
        return np.linspace(0, largest_offset, size)
    given = as_floats(thresholds, "thresholds")
    if given.ndim != 1 or given.size == 0 or not (np.isfinite(given) & (given >= 0)).all():
        raise ValueError(
            f"thresholds must be a count or a list of non-negative numbers; got {thresholds!r}."
        )
    return given.copy()


class ShrunkenCentroidsCV(CentroidClassifier):
    """`ShrunkenCentroids` at the largest threshold of least cross-validated error.

    Each fold refits the centroids, variances, s0 and choice of genes. All thresholds are scored
    in one sweep over the features, so the cost hardly depends on how many there are.

    Parameters
    ----------
    thresholds : int or array
        The thresholds, or how many to space evenly from 0 to the largest offset.
    cv : int, splitter or list of (train, test) rows
        A count gives stratified, shuffled folds.
    rule : {"min", "1se"}
        "1se" takes the largest threshold within a standard error of the least error.
    priors, thresholding, class_scale, n_threads
        As in `ShrunkenCentroids`. Adaptive scales are chosen afresh in each fold.
    random_state : int, Generator, RandomState or None
        Shuffles the folds.
    progress : bool or None
        None shows a bar on a terminal or in a notebook, after two seconds.

    Attributes
    ----------
    threshold_ : float
    thresholds_, cv_error_, cv_standard_error_, n_selected_ : (n_thresholds,) arrays
        The path. The least of `cv_error_` chose the threshold, so it is a little optimistic.
    cv_class_error_ : (n_thresholds, n_classes) array
        NaN for a class that no split tests.

    The other attributes are those of `ShrunkenCentroids`.
    """

    threshold_: float
    thresholds_: Floats
    cv_error_: Floats
    cv_standard_error_: Floats
    cv_class_error_: Floats
    n_selected_: Indices

    def __init__(
        self,
        thresholds: Data = 30,
        cv: Any = 10,
        *,
        rule: str = "min",
        priors: Data = None,
        thresholding: str = "soft",
        class_scale: Data = None,
        random_state: Seed = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.thresholds = thresholds
        self.cv = cv
        self.rule = rule
        self.priors = priors
        self.thresholding = thresholding
        self.class_scale = class_scale
        self.random_state = random_state
        self.n_threads = n_threads
        self.progress = progress

    def fit(self, X: Data, y: Data, groups: Data = None) -> Self:
        """Cross-validate the path, then refit. Samples that share one of `groups` share a fold."""
        table, labels = training_data(X, y, in_blocks=True)
        n_classes, rule = len(labels.classes), self._checked_rule(labels)
        within_error = check_choice("rule", self.rule, ("min", "1se")) == "1se"
        rng = as_generator(self.random_state, "random_state")
        splits = as_splits(self.cv, table, labels, rng, as_subjects(groups, table))
        centroids = self._all_centroids(table, labels, rule)
        strength = np.sort(centroids.strengths())
        thresholds = _check_thresholds(self.thresholds, strength[-1], n_classes)

        ascending, place = np.unique(thresholds, return_inverse=True)
        mistakes = self._count_mistakes(table, labels, splits, rule, ascending)[:, place]
        tested = np.array(
            [np.bincount(labels.codes[test], minlength=n_classes) for _, test in splits]
        )
        error = mistakes.sum(axis=(0, 2)) / tested.sum()
        by_fold = mistakes.sum(axis=2) / tested.sum(axis=1)[:, None]
        standard_error = by_fold.std(axis=0) / np.sqrt(max(len(splits) - 1, 1))
        least = np.where(error == error.min(), thresholds, -1).argmax()
        threshold = float(
            thresholds[error <= error[least] + within_error * standard_error[least]].max()
        )
        self._commit_shrunken(
            table,
            labels,
            centroids,
            threshold,
            threshold_=threshold,
            thresholds_=thresholds,
            cv_error_=error,
            cv_standard_error_=standard_error,
            cv_class_error_=mistakes.sum(axis=0)
            / np.where(tested.any(axis=0), tested.sum(axis=0), np.nan),
            n_selected_=len(strength) - strength.searchsorted(thresholds, side="right"),
        )
        return self

    def _count_mistakes(
        self, table: Table, labels: Labels, splits: list[Split], rule: Rule, thresholds: Floats
    ) -> Indices:
        """Held-out mistakes, shaped (folds, thresholds, true classes)."""
        values, n_classes = table.values, len(labels.classes)

        def score_fold(moments: ClassMoments, first: int, which: int) -> Indices:
            train, test = splits[first + which]
            centroids = rule.centroids(moments, which, values, labels.codes, train)
            truth = labels.codes[test]
            at, sample = (centroids.predict_path(values, test, thresholds) != truth).nonzero()
            bar.advance()
            return np.bincount(
                at * n_classes + truth[sample], minlength=len(thresholds) * n_classes
            )

        mistakes = []
        folds_at_once = sets_at_once(values.shape[1], n_classes)
        fold_cost = values.shape[1] * (n_classes + 2) * (100 + 4 * len(splits[0][1]))
        # Small folds are mostly Python, which threads cannot share; in a store, each holds a block.
        shares_folds = fold_cost > 4e6 and not isinstance(values, Store)
        n_workers = thread_count(self.n_threads, fold_cost * len(splits) * shares_folds)
        with Progress(self.progress, len(splits), "folds") as bar:
            for first in range(0, len(splits), folds_at_once):
                training_sets = [train for train, _ in splits[first : first + folds_at_once]]
                score = partial(
                    score_fold, ClassMoments(table, labels, training_sets, self.n_threads), first
                )
                mistakes += map_tasks(score, range(len(training_sets)), n_workers)
        return np.reshape(mistakes, (len(splits), len(thresholds), n_classes))

    def path_table(self) -> "pd.DataFrame":
        """A row for each threshold: its genes, and its overall and per-class error."""
        self._require_fit()
        columns = {"n_selected": self.n_selected_, "error": self.cv_error_}
        for label, error in zip(self.classes_.tolist(), self.cv_class_error_.T, strict=True):
            columns[f"error_{label}"] = error
        return frame(columns, self.thresholds_, "threshold")
