"""How `validation` refits a classifier on many subsets of one data set."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmix._core.estimator import Estimator, reseeded
from fastmix._core.folds import stratified_folds
from fastmix._core.options import is_integer
from fastmix._core.per_sample import Labels
from fastmix._core.table import Table, as_table
from fastmix._core.typing import Codes, Data, Floats, Indices


class Fold(NamedTuple):
    labels: Labels  # of all samples
    train: Indices  # with two or more classes; rows may repeat
    test: Indices
    subjects: Codes | None  # of the training rows, if some belong together
    shared: Any  # this training set's part of what `prepare` made
    rng: "np.random.Generator"


def inner_splits(estimator: Any, fold: Fold) -> dict[str, Any]:
    """For each of the estimator's own `cv` options, splits that keep each subject together."""
    if fold.subjects is None:
        return {}
    options = {n: cv for n, cv in estimator.get_params().items() if n.rpartition("__")[2] == "cv"}
    if any(
        inner != outer and inner.startswith(outer[:-2]) for inner in options for outer in options
    ):
        raise ValueError(
            "estimator cross-validates inside its own cross-validation, where a subject's samples "
            "cannot be kept together. Tune at one level, or use method='cv' without groups."
        )
    splits = {}
    for name, cv in options.items():
        if not (cv is None or is_integer(cv) or hasattr(cv, "get_n_splits")):
            raise ValueError(f"{name} of the estimator must be a fold count or a splitter.")
        n_folds = (
            5 if cv is None else cv if is_integer(cv) else getattr(cv, "n_splits", len(fold.train))
        )
        splits[name] = stratified_folds(
            fold.labels.codes[fold.train], n_folds, fold.rng, fold.subjects
        )
    return splits


def table_and_container(estimator: Any, X: Data) -> tuple[Table, Any]:
    """X itself too if a pipeline may want it, text columns, gaps and annotations included."""
    if hasattr(X, "columns") and not isinstance(estimator, Estimator):
        return Table(np.broadcast_to(0.0, X.shape), None, getattr(X, "index", None)), X
    steps = [step for _, step in getattr(estimator, "steps", ())]
    reads_annotations = steps and all(isinstance(step, Estimator) for step in steps)
    return as_table(X), X if reads_annotations and hasattr(X, "obs_names") else None


class Resampler:
    """Refits any classifier. Ours have subclasses that share work, but nothing learnt."""

    sets_at_once = 2**30

    def __init__(self, estimator: Any, table: Table, frame: Any = None) -> None:
        self.estimator, self.table, self._frame = estimator, table, frame

    def prepare(
        self, labels: Labels, training_sets: Sequence[Indices], n_threads: int | None
    ) -> Sequence[Any]:
        return [None] * len(training_sets)

    def rows(self, rows: Indices) -> Any:
        if self._frame is None:
            return self.table.values[rows]
        return self._frame.iloc[rows] if hasattr(self._frame, "iloc") else self._frame[rows]

    def unfitted(self, fold: Fold) -> Any:
        return reseeded(self.estimator, fold.rng, **inner_splits(self.estimator, fold))

    def fitted(self, fold: Fold) -> Any:
        y = fold.labels.classes[fold.labels.codes[fold.train]]
        return self.unfitted(fold).fit(self.rows(fold.train), y)

    def predict(self, fold: Fold) -> tuple[Indices, Floats | None]:
        """The codes predicted for the test rows and, if there are any, (rows, classes) scores."""
        model, held_out, classes = self.fitted(fold), self.rows(fold.test), fold.labels.classes
        predicted = np.asarray(model.predict(held_out))
        if not np.isin(predicted, classes).all():
            raise ValueError(
                "estimator predicts labels that are not in y. It must be a classifier."
            )
        scorer = getattr(model, "decision_function", None) or getattr(model, "predict_proba", None)
        scores = None
        if scorer is not None and len(getattr(model, "classes_", ())) == len(classes):
            scores = np.asarray(scorer(held_out))
            scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        return np.searchsorted(classes, predicted), scores

    def default_sizes(self) -> Indices:
        """Gene counts for a selection curve, descending."""
        raise TypeError(
            "A curve needs SVMRFE, FisherDiscriminant, WeightedVote or ShrunkenCentroids; "
            f"got {self.estimator!r:.80}. estimate_error takes any classifier."
        )

    def path(self, fold: Fold, sizes: Indices) -> tuple[Indices, Indices]:
        """The (sizes, test rows) predicted codes, and at least sizes[0] genes, best first."""
        raise NotImplementedError

    def without_selection(self) -> Any:
        """The same rule on whichever genes it is given."""
        raise NotImplementedError


def halving(n_features: int) -> Indices:
    """p, the power of two below it, ..., 2, 1."""
    return np.array([n_features, *(2**k for k in reversed(range((n_features - 1).bit_length())))])
