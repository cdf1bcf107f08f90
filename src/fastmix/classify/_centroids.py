"""Nearest shrunken centroids at one threshold."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastmix._core.options import check_number
from fastmix._core.per_sample import Labels
from fastmix._core.results import frame
from fastmix._core.table import Table
from fastmix._core.typing import Data, Floats, Mask
from fastmix.classify._linear import PosteriorClassifier, check_priors, training_data
from fastmix.classify._shrinkage import Centroids, ClassMoments

if TYPE_CHECKING:
    import pandas as pd


class CentroidClassifier(PosteriorClassifier):
    """A fitted set of shrunken centroids, however the threshold was chosen."""

    support_: Mask
    priors_: Floats
    s0_: float
    offsets_: Floats
    shrunken_offsets_: Floats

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
    priors_ : (n_classes,) array
    s0_ : float

    Examples
    --------
    >>> X = [[0.0, 5.1], [0.2, 4.9], [3.0, 5.0], [3.2, 5.1]]
    >>> model = ShrunkenCentroids(threshold=1.0).fit(X, ["a", "a", "b", "b"])
    >>> model.support_.tolist(), model.predict([[2.9, 4.0]]).tolist()
    ([True, False], ['b'])
    """

    def __init__(
        self, threshold: float = 0.0, *, priors: Data = None, n_threads: int | None = None
    ) -> None:
        self.threshold = threshold
        self.priors = priors
        self.n_threads = n_threads

    def fit(self, X: Data, y: Data) -> Self:
        """Fit to samples x features `X` and class labels `y`."""
        threshold = check_number("threshold", self.threshold)
        table, labels = training_data(X, y)
        priors = check_priors(self.priors, labels.classes)
        moments = ClassMoments(table, labels, [np.arange(len(labels.codes))], self.n_threads)
        self._commit_shrunken(table, labels, moments.take_centroids(0, priors), threshold)
        return self
