"""What the gap statistic and Clest share: any clusterer, and data that have no clusters."""

from typing import Any

import numpy as np

from fastmix._core.estimator import reseeded
from fastmix._core.finite import require_moderate
from fastmix._core.limits import require_memory
from fastmix._core.options import check_choice
from fastmix._core.principal_axes import principal_scores
from fastmix._core.table import as_table
from fastmix._core.threads import interruptibly
from fastmix._core.typing import Data, Floats, Indices
from fastmix.cluster._kmeans import KMeans


def partitions(
    clusterer: Any, values: Floats, sizes: range, rng: "np.random.Generator"
) -> list[Indices]:
    """A clustering of each size, with labels from 0."""
    if hasattr(clusterer, "_partitions"):
        found = clusterer._partitions(values, sizes, rng)
    elif hasattr(clusterer, "get_params"):
        names = [
            n
            for n in clusterer.get_params()
            if n.rpartition("__")[2] in ("n_clusters", "n_components")
        ]
        if not names:
            raise ValueError(
                "clusterer has neither n_clusters nor n_components. Wrap it in a function."
            )
        # In a pipeline, the last step clusters.
        found = [reseeded(clusterer, rng, **{names[-1]: k}).fit_predict(values) for k in sizes]
    elif callable(clusterer):
        found = [clusterer(values, k) for k in sizes]
    else:
        raise TypeError(
            f"clusterer must be an estimator or a function of X and k; got {clusterer!r:.80}."
        )
    if any(np.shape(labels) != (len(values),) for labels in found):
        raise ValueError("clusterer must give one label for each sample.")
    return [np.unique(labels, return_inverse=True)[1] for labels in found]


class Reference:
    """Uniform samples from a box round X, along its features or its principal axes."""

    def __init__(self, X: Data, clusterer: Any, reference: str, rotates: bool) -> None:
        """`rotates` says that the caller, like k-means, does not mind a rotation of X."""
        table = as_table(X)
        require_memory(6 * table.values.size, "The reference data", "Filter the features first.")
        require_moderate(table)
        self.clusterer = KMeans() if clusterer is None else clusterer
        self.values = self._box = table.values.astype(np.float64, copy=False)
        self._axes: Floats | None = None
        if check_choice("reference", reference, ("pca", "uniform")) == "pca":
            self._centre = self.values.mean(axis=0)
            centred = self.values - self._centre
            if rotates and type(self.clusterer) is KMeans:
                self.values = self._box = principal_scores(centred)
            else:
                cost = 9 * centred.size * min(centred.shape)
                left, sizes, self._axes = interruptibly(cost, np.linalg.svd, centred, False)
                self._box = left * sizes
        self._low, self._range = self._box.min(axis=0), np.ptp(self._box, axis=0)

    def draw(self, rng: "np.random.Generator") -> Floats:
        drawn = rng.random(self._box.shape) * self._range + self._low
        return drawn if self._axes is None else drawn @ self._axes + self._centre
