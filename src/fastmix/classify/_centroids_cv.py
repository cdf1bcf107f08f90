"""Nearest shrunken centroids with the threshold chosen by cross-validation."""

from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastmix._core.folds import Split, as_splits
from fastmix._core.limits import require_memory
from fastmix._core.options import check_integer, is_integer
from fastmix._core.per_sample import Labels
from fastmix._core.progress import Progress
from fastmix._core.random import as_generator
from fastmix._core.results import frame
from fastmix._core.table import Table, as_floats
from fastmix._core.threads import map_tasks, thread_count
from fastmix._core.typing import Data, Floats, Indices, Seed
from fastmix.classify._centroids import CentroidClassifier
from fastmix.classify._linear import check_priors, training_data
from fastmix.classify._shrinkage import ClassMoments

if TYPE_CHECKING:
    import pandas as pd

_HELD_MOMENTS = 2**22  # doubles; folds beyond this take another pass over X
_HELD_SCORES = 2**20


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
    priors, n_threads
        As in `ShrunkenCentroids`.
    random_state : int, Generator, RandomState or None
        Shuffles the folds.
    progress : bool or None
        None shows a bar on a terminal or in a notebook, after two seconds.

    Attributes
    ----------
    threshold_ : float
    thresholds_, cv_error_, n_selected_ : (n_thresholds,) arrays
        The path. The least of `cv_error_` chose the threshold, so it is a little optimistic.
    cv_class_error_ : (n_thresholds, n_classes) array
        NaN for a class that no split tests.

    The other attributes are those of `ShrunkenCentroids`.
    """

    threshold_: float
    thresholds_: Floats
    cv_error_: Floats
    cv_class_error_: Floats
    n_selected_: Indices

    def __init__(
        self,
        thresholds: Data = 30,
        cv: Any = 10,
        *,
        priors: Data = None,
        random_state: Seed = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.thresholds = thresholds
        self.cv = cv
        self.priors = priors
        self.random_state = random_state
        self.n_threads = n_threads
        self.progress = progress

    def fit(self, X: Data, y: Data) -> Self:
        """Cross-validate the path, then fit all samples at the chosen threshold."""
        table, labels = training_data(X, y)
        n_classes = len(labels.classes)
        priors = check_priors(self.priors, labels.classes)
        splits = as_splits(self.cv, table, labels, as_generator(self.random_state, "random_state"))
        moments = ClassMoments(table, labels, [np.arange(len(labels.codes))], self.n_threads)
        centroids = moments.take_centroids(0, priors)
        strength = np.sort(np.abs(centroids.offsets).max(axis=0))
        thresholds = _check_thresholds(self.thresholds, strength[-1], n_classes)

        ascending, place = np.unique(thresholds, return_inverse=True)
        mistakes = self._count_mistakes(table, labels, splits, priors, ascending)[place]
        tested = sum(np.bincount(labels.codes[test], minlength=n_classes) for _, test in splits)
        overall = mistakes.sum(axis=1)
        threshold = float(thresholds[overall == overall.min()].max())
        self._commit_shrunken(
            table,
            labels,
            centroids,
            threshold,
            threshold_=threshold,
            thresholds_=thresholds,
            cv_error_=overall / np.sum(tested),
            cv_class_error_=mistakes / np.where(tested, tested, np.nan),
            n_selected_=len(strength) - strength.searchsorted(thresholds, side="right"),
        )
        return self

    def _count_mistakes(
        self,
        table: Table,
        labels: Labels,
        splits: list[Split],
        priors: Floats | None,
        thresholds: Floats,
    ) -> Floats:
        """Held-out mistakes, shaped (thresholds, true classes)."""
        n_classes, n_features = len(labels.classes), table.values.shape[1]
        rows_at_once = max(8, min(256, _HELD_SCORES // (len(thresholds) * n_classes)))

        def score_fold(moments: ClassMoments, first: int, which: int) -> Floats:
            centroids, test = moments.take_centroids(which, priors), splits[first + which][1]
            mistakes = np.zeros((len(thresholds), n_classes))
            for start in range(0, len(test), rows_at_once):
                rows = test[start : start + rows_at_once]
                truth = labels.codes[rows]
                wrong = (
                    centroids.path_scores(table.values, rows, thresholds).argmax(axis=1) != truth
                )
                at, sample = wrong.nonzero()
                cells = np.bincount(at * n_classes + truth[sample], minlength=mistakes.size)
                mistakes += cells.reshape(mistakes.shape)
            bar.advance()
            return mistakes

        total = np.zeros((len(thresholds), n_classes))
        folds_at_once = max(2, _HELD_MOMENTS // ((n_classes + 1) * n_features))
        fold_cost = n_features * (n_classes + 2) * (100 + 4 * len(splits[0][1]))
        # Small folds are mostly Python, which threads cannot share.
        n_workers = thread_count(self.n_threads, fold_cost * len(splits) * (fold_cost > 4e6))
        with Progress(self.progress, len(splits), "folds") as bar:
            for first in range(0, len(splits), folds_at_once):
                training_sets = [train for train, _ in splits[first : first + folds_at_once]]
                moments = ClassMoments(table, labels, training_sets, self.n_threads)
                score = partial(score_fold, moments, first)
                total += sum(map_tasks(score, range(len(training_sets)), n_workers))
        return total

    def path_table(self) -> "pd.DataFrame":
        """A row for each threshold: its genes, and its overall and per-class error."""
        self._require_fit()
        columns = {"n_selected": self.n_selected_, "error": self.cv_error_}
        for label, error in zip(self.classes_.tolist(), self.cv_class_error_.T, strict=True):
            columns[f"error_{label}"] = error
        return frame(columns, self.thresholds_, "threshold")
