"""Nearest shrunken centroids at one threshold."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastmix._core.estimator import clone
from fastmix._core.moments import sets_at_once
from fastmix._core.options import check_choice, check_number
from fastmix._core.per_sample import Labels
from fastmix._core.resampler import Fold, Resampler, halving
from fastmix._core.results import frame
from fastmix._core.table import Table, as_floats
from fastmix._core.typing import Data, Floats, Indices, Mask
from fastmix.classify._linear import PosteriorClassifier, check_priors, log_odds, training_data
from fastmix.classify._shrinkage import Centroids, ClassMoments, Rule

if TYPE_CHECKING:
    import pandas as pd


class CentroidClassifier(PosteriorClassifier):
    """A fitted set of shrunken centroids, however the threshold was chosen."""

    priors: Data
    thresholding: str
    class_scale: Data
    support_: Mask
    class_scale_: Floats
    centre_: Floats
    scale_: Floats
    errors_: Floats
    priors_: Floats
    s0_: float
    offsets_: Floats
    shrunken_offsets_: Floats

    def _checked_rule(self, labels: Labels) -> Rule:
        is_hard = check_choice("thresholding", self.thresholding, ("soft", "hard")) == "hard"
        adapts, scales = isinstance(self.class_scale, str), None
        if adapts:
            check_choice("class_scale", self.class_scale, ("adaptive",))
        elif self.class_scale is not None:
            scales = as_floats(self.class_scale, "class_scale", copy=True)
            if (
                scales.shape != labels.classes.shape
                or not (np.isfinite(scales) & (scales > 0)).all()
            ):
                raise ValueError(
                    f"class_scale must be {len(labels.classes)} positive numbers, one a class."
                )
        return Rule(check_priors(self.priors, labels.classes), is_hard, scales, adapts)

    def _all_centroids(self, table: Table, labels: Labels, rule: Rule) -> Centroids:
        rows = np.arange(len(labels.codes))
        return rule.centroids(
            ClassMoments(table, labels, [rows], self.n_threads), 0, table.values, labels.codes, rows
        )

    @property
    def centroids_(self) -> Floats:
        """The shrunken centroids in the units of X, shaped (n_classes, n_features)."""
        self._require_fit()
        return self.centre_ + self.errors_[:, None] * self.scale_ * self.shrunken_offsets_

    def _commit_shrunken(
        self, table: Table, labels: Labels, centroids: Centroids, threshold: float, **more: Any
    ) -> None:
        shrunken = centroids.shrunken(threshold)
        self._commit(
            table,
            classes_=labels.classes,
            support_=(shrunken != 0).any(axis=0),
            priors_=centroids.priors,
            s0_=centroids.s0,
            class_scale_=np.ones(len(labels.classes))
            if centroids.scales is None
            else centroids.scales,
            centre_=centroids.mean,
            scale_=centroids.spread,
            errors_=centroids.errors,
            offsets_=centroids.offsets,
            shrunken_offsets_=shrunken,
            _rule=centroids.rule(shrunken),
            **more,
        )

    def gene_table(self) -> "pd.DataFrame":
        """The genes in use, strongest first, with the shrunken offset d' of each class."""
        self._require_fit()
        strength = np.abs(self.shrunken_offsets_).max(axis=0)
        order = np.argsort(-strength, kind="stable")[: np.count_nonzero(self.support_)]
        names = self.feature_names_in_[order] if hasattr(self, "feature_names_in_") else order
        offsets = dict(zip(self.classes_.tolist(), self.shrunken_offsets_[:, order], strict=True))
        return frame(offsets, names, "feature")


class ShrunkenCentroids(CentroidClassifier):
    """Nearest shrunken centroids (Tibshirani, Hastie, Narasimhan and Chu 2002).

    The offset of class k in gene i is ``d = (mean_ik - mean_i) / (m_k (s_i + s0))``, where s_i is
    the pooled standard deviation, s0 its median over genes that vary, and
    ``m_k = sqrt(1/n_k - 1/n)``. Offsets are pulled toward zero by `threshold`, and a gene whose
    offsets all reach zero drops out. A fit is one pass over X.

    Parameters
    ----------
    threshold : float
        How far each offset is shrunk. `ShrunkenCentroidsCV` chooses it for you.
    priors : array, mapping, "uniform" or None
        Class priors, in the order of `classes_` or by label. None uses the class shares.
    thresholding : {"soft", "hard"}
        "hard" leaves the offsets of the surviving genes whole.
    class_scale : array, "adaptive" or None
        A factor theta on each m_k; a smaller one lets a class keep more genes. "adaptive" cuts
        the theta of the class with most training errors by 10%, ten times, and keeps the best.
    n_threads : int or None
        None uses every core that the process may use.

    Attributes
    ----------
    classes_ : (n_classes,) array
        The labels, sorted.
    support_ : (n_features,) bool array
        The genes in use.
    offsets_, shrunken_offsets_ : (n_classes, n_features) arrays
        d, before and after shrinkage.
    centroids_ : (n_classes, n_features) array
    centre_, scale_ : (n_features,) arrays
        The overall centroid, and s + s0.
    priors_, class_scale_, errors_ : (n_classes,) arrays
        `errors_` is theta m.
    s0_ : float

    Examples
    --------
    >>> X = [[0.0, 5.1], [0.2, 4.9], [3.0, 5.0], [3.2, 5.1]]
    >>> model = ShrunkenCentroids(threshold=1.0).fit(X, ["a", "a", "b", "b"])
    >>> model.support_.tolist(), model.predict([[2.9, 4.0]]).tolist()
    ([True, False], ['b'])
    """

    def __init__(
        self,
        threshold: float = 0.0,
        *,
        priors: Data = None,
        thresholding: str = "soft",
        class_scale: Data = None,
        n_threads: int | None = None,
    ) -> None:
        self.threshold = threshold
        self.priors = priors
        self.thresholding = thresholding
        self.class_scale = class_scale
        self.n_threads = n_threads

    def fit(self, X: Data, y: Data) -> Self:
        """Fit to samples x features `X` and class labels `y`."""
        threshold = check_number("threshold", self.threshold)
        table, labels = training_data(X, y, in_blocks=True)
        centroids = self._all_centroids(table, labels, self._checked_rule(labels))
        self._commit_shrunken(table, labels, centroids, threshold)
        return self

    def _resampler(self, table: Table) -> Resampler:
        return CentroidResampler(self, table)


class CentroidResampler(Resampler):
    """Takes the moments of many training sets from one pass over X."""

    def __init__(self, estimator: ShrunkenCentroids, table: Table) -> None:
        super().__init__(estimator, table)
        self.sets_at_once = sets_at_once(table.values.shape[1])

    def prepare(
        self, labels: Labels, training_sets: Sequence[Indices], n_threads: int | None
    ) -> Sequence[Any]:
        moments = ClassMoments(self.table, labels, training_sets, n_threads)
        return [(moments, which) for which in range(len(training_sets))]

    def _centroids(self, fold: Fold) -> Centroids:
        rule = self.estimator._checked_rule(fold.labels)
        return rule.centroids(*fold.shared, self.table.values, fold.labels.codes, fold.train)

    def predict(self, fold: Fold) -> tuple[Indices, Floats]:
        threshold = np.array([check_number("threshold", self.estimator.threshold)])
        scores = self._centroids(fold).path_scores(self.table.values, fold.test, threshold)[0].T
        return scores.argmax(axis=1), log_odds(scores)

    def default_sizes(self) -> Indices:
        return halving(self.table.values.shape[1])

    def path(self, fold: Fold, sizes: Indices) -> tuple[Indices, Indices]:
        """Each size gets the least threshold that leaves no more genes than that."""
        centroids = self._centroids(fold)
        strengths = centroids.strengths()
        order = np.argsort(-strengths, kind="stable")
        thresholds = np.append(strengths[order], 0)[sizes]
        return centroids.predict_path(self.table.values, fold.test, thresholds), order

    def without_selection(self) -> ShrunkenCentroids:
        return clone(self.estimator, threshold=0.0)
