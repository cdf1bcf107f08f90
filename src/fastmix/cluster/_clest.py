"""Clest: the number of clusters that is best reproduced on held-out samples."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmix._core.options import check_integer, check_number
from fastmix._core.random import as_generator
from fastmix._core.resampling import run_tasks
from fastmix._core.results import Result, frame
from fastmix._core.typing import Data, Floats, Indices, Seed
from fastmix.cluster._kmeans import KMeans
from fastmix.cluster._reference import Reference, partitions

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ClestResult(Result):
    """`n_clusters` is the choice. The arrays have an entry for each of `sizes`.

    Attributes
    ----------
    agreement, null_agreement : arrays
        The mean adjusted Rand index over splits, for X and on average for the references.
    pvalue : array
        Of the excess agreement, adjusted for trying every size.
    """

    n_clusters: int
    sizes: Indices
    agreement: Floats
    null_agreement: Floats
    pvalue: Floats

    def to_frame(self) -> "pd.DataFrame":
        names = ("agreement", "null_agreement", "pvalue")
        return frame({name: getattr(self, name) for name in names}, self.sizes, "n_clusters")

    def _summary(self) -> str:
        return f"{self.n_clusters} cluster(s), of at most {self.sizes[-1]}"


def _discriminate(learning: Floats, labels: Indices, test: Floats) -> Indices:
    """Diagonal linear discriminant analysis, on centred data."""
    members = labels == np.arange(labels.max() + 1)[:, None]
    means = members @ learning / members.sum(axis=1)[:, None]
    squares = np.sum((learning - means[labels]) ** 2, axis=0)
    weights = means / (
        squares + 1e-12 * (squares + np.ptp(means, axis=0) ** 2) + np.finfo(float).tiny
    )
    return np.argmax(test @ weights.T - np.sum(weights * means, axis=1) / 2, axis=1)


def _adjusted_rand(a: Indices, b: Indices) -> float:
    """Unlike the Fowlkes-Mallows index, it gives no credit for being lopsided."""
    both, in_a, in_b = (
        float(np.sum(np.bincount(x) ** 2) - len(x)) for x in (a * (b.max() + 1) + b, a, b)
    )
    chance = in_a * in_b / (len(a) * (len(a) - 1))
    room = (in_a + in_b) / 2 - chance
    return (both - chance) / room if room > 0 else 0.0


def _agreements(
    source: Reference, sizes: range, n_splits: int, number: int, stream: "np.random.Generator"
) -> Floats:
    values, indices = source.draw(stream) if number else source.values, []
    centred = values - values[0]
    for _ in range(n_splits):
        test, learning = np.split(stream.permutation(len(values)), [len(values) // 3])
        taught, found = (
            partitions(source.clusterer, values[rows], sizes, stream) for rows in (learning, test)
        )
        predicted = (_discriminate(centred[learning], labels, centred[test]) for labels in taught)
        indices.append(list(map(_adjusted_rand, predicted, found)))
    return np.mean(indices, axis=0)


def clest(
    X: Data,
    clusterer: Any = None,
    *,
    max_clusters: int = 5,
    n_splits: int = 20,
    n_references: int = 20,
    max_pvalue: float = 0.05,
    min_difference: float = 0.05,
    reference: str = "pca",
    rng: Seed = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
) -> ClestResult:
    """Choose the number of clusters by Clest (Dudoit and Fridlyand 2002).

    Two thirds of the samples are clustered and train a classifier. Its predictions for the rest are
    compared with a clustering of the rest. A size passes if its agreement exceeds that of uniform
    data significantly, and by `min_difference`. The choice is the passing size that closes most of
    the way from there to perfect agreement, or 1 if none passes.

    `X`, `clusterer`, `reference` and `executor` are as in `gap_statistic`.
    """
    source = Reference(
        X, KMeans(n_init=3) if clusterer is None else clusterer, reference, rotates=False
    )
    n, sizes = len(source.values), range(2, check_integer("max_clusters", max_clusters, 2) + 1)
    if n // 3 <= max_clusters:
        raise ValueError(
            f"A third of the {n} samples cannot form max_clusters={max_clusters} clusters."
        )
    n_splits = check_integer("n_splits", n_splits)
    n_references = check_integer("n_references", n_references)
    max_pvalue = check_number("max_pvalue", max_pvalue, most=1)
    min_difference = check_number("min_difference", min_difference)
    if (1 + n_references) * max_pvalue < 1:
        raise ValueError(
            f"n_references={n_references} cannot reach max_pvalue={max_pvalue}. Raise either."
        )

    agreements = partial(_agreements, source, sizes, n_splits)
    scores = np.array(
        run_tasks(
            agreements,
            1 + n_references,
            as_generator(rng),
            n_threads,
            progress,
            "references",
            executor,
        )
    )
    # Each size is judged against the references' best size, since X gets that choice too.
    # Fisher's transformation lets agreement stand out where the references' is high too.
    excess = np.arctanh(0.999 * scores)
    excess = (excess - excess.mean(axis=0)) / (excess.std(axis=0) + 1e-12)
    pvalue = (1 + np.sum(excess[1:].max(axis=1) >= excess[0, :, None], axis=1)) / (1 + n_references)
    difference = scores[0] - scores[1:].mean(axis=0)
    passes = (pvalue <= max_pvalue) & (difference >= min_difference)
    merit = np.where(passes, difference / (1 + 1e-12 - scores[1:].mean(axis=0)), -1)
    # Merged clusters are reproducible too, so of near equals the finest wins.
    finest = np.flatnonzero(merit >= merit.max() - 0.02)[-1]
    return ClestResult(
        n_clusters=sizes[finest] if passes.any() else 1,
        sizes=np.array(sizes),
        agreement=scores[0],
        null_agreement=scores[1:].mean(axis=0),
        pvalue=pvalue,
    )
