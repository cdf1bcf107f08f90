"""What classifiers with one linear score for each class share."""

import numpy as np

from fastmix._core.estimator import Classifier
from fastmix._core.linear_rule import LinearRule
from fastmix._core.options import check_number
from fastmix._core.per_sample import Labels, as_labels
from fastmix._core.table import Table, as_floats, as_table, some_of
from fastmix._core.typing import Array, Data, Floats, Mask
from fastmix._kernels.centroids import to_probabilities


def training_data(X: Data, y: Data, in_blocks: bool = False) -> tuple[Table, Labels]:
    table = as_table(X, in_blocks=in_blocks)
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    labels = as_labels(y, "y", table)
    if len(labels.classes) < 2:
        raise ValueError(
            f"y has only one class, {some_of(labels.classes)}; two or more are needed."
        )
    return table, labels


def check_priors(priors: Data, classes: Array) -> Floats | None:
    """None stands for the class shares of whichever samples are being fitted."""
    if priors is None:
        return None
    if isinstance(priors, str) and priors == "uniform":
        return np.full(len(classes), 1 / len(classes))
    if hasattr(priors, "keys"):
        if set(priors.keys()) != set(classes.tolist()):
            raise ValueError(f"priors must name exactly the classes {some_of(classes)}.")
        priors = [priors[label] for label in classes.tolist()]
    shares = as_floats([] if isinstance(priors, str) else priors, "priors")
    if shares.shape != classes.shape or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
        raise ValueError(
            f"priors must be None, 'uniform', or {len(classes)} non-negative numbers, one for each "
            f"of {some_of(classes)}; got {priors!r}."
        )
    return shares / shares.sum()


def log_odds(scores: Floats) -> Floats:
    """Of each class against the rest, which still ranks samples where probabilities round to 1."""
    others = ~np.eye(scores.shape[1], dtype=bool)
    return scores - np.logaddexp.reduce(np.where(others, scores[:, None], -np.inf), axis=2)


class PosteriorClassifier(Classifier):
    """A linear rule whose scores are log posterior probabilities, up to a constant."""

    _reads_blocks = True

    n_threads: int | None
    _rule: LinearRule

    def _scores(self, X: Data) -> Floats:
        table = self._new_samples(X)
        return self._rule.scores(table, self.n_threads)

    def predict(self, X: Data) -> Array:
        """The most probable class of each sample."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_confident(self, X: Data, min_probability: float) -> tuple[Array, Mask]:
        """The predicted classes, and a mask of those with at least this probability."""
        least = check_number("min_probability", min_probability, most=1)
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1) >= least

    def predict_proba(self, X: Data) -> Floats:
        """Class probabilities, with columns in the order of `classes_`."""
        scores = self._scores(X)
        to_probabilities(scores)
        return scores
