"""The gap statistic."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmix._core.moments import Groups, group_moments
from fastmix._core.options import check_integer
from fastmix._core.random import as_generator
from fastmix._core.resampling import run_tasks
from fastmix._core.results import Result, frame
from fastmix._core.typing import Data, Floats, Indices, Seed
from fastmix.cluster._reference import Reference, partitions

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class GapResult(Result):
    """`n_clusters` is the choice. The arrays have an entry for each of `sizes`."""

    n_clusters: int
    sizes: Indices
    gap: Floats
    standard_error: Floats
    log_dispersion: Floats

    def to_frame(self) -> "pd.DataFrame":
        names = ("gap", "standard_error", "log_dispersion")
        return frame({name: getattr(self, name) for name in names}, self.sizes, "n_clusters")

    def _summary(self) -> str:
        return f"{self.n_clusters} cluster(s), of at most {self.sizes[-1]}"


def _log_dispersion(values: Floats, labels: Indices) -> float:
    n_clusters = labels.max() + 1
    moments = group_moments(
        values, Groups.by_code(labels.astype(np.int32), n_clusters), 1, pooled=n_clusters
    )
    return float(np.log(max(np.sum(moments.squares * moments.unit**2), np.finfo(float).tiny)))


def _curve(
    source: Reference, sizes: range, number: int, stream: "np.random.Generator"
) -> list[float]:
    values = source.draw(stream) if number else source.values
    clusterings = [
        np.zeros(len(values), np.intp),
        *partitions(source.clusterer, values, sizes, stream),
    ]
    return [_log_dispersion(values, labels) for labels in clusterings]


def gap_statistic(
    X: Data,
    clusterer: Any = None,
    *,
    max_clusters: int = 8,
    n_references: int = 50,
    reference: str = "pca",
    rng: Seed = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
) -> GapResult:
    """Choose the number of clusters by the gap statistic (Tibshirani, Walther and Hastie 2001).

    The gap is the mean log within-cluster sum of squares of uniform data, less that of X. The
    choice is the first size whose gap is within a standard error of the next one's.

    Parameters
    ----------
    X : (n_samples, n_features) array or frame
    clusterer : estimator, function or None
        An estimator with `fit_predict` and `n_clusters` or `n_components`, or a function of X and k
        that gives labels. None is `KMeans`. `EmmixGene` screens each reference afresh.
    reference : {"pca", "uniform"}
        The box follows the principal axes, or the features.
    executor : concurrent.futures.Executor or None
        Runs the references, in place of `n_threads`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(90, 3)) + 9 * np.eye(3)[np.arange(90) % 3]
    >>> gap_statistic(X, rng=0).n_clusters
    3
    """
    source = Reference(X, clusterer, reference, rotates=True)
    sizes = range(
        2, min(check_integer("max_clusters", max_clusters, 2), len(source.values) - 1) + 1
    )
    if not sizes:
        raise ValueError(f"X needs at least 3 samples; it has {len(source.values)}.")
    n_references = check_integer("n_references", n_references, least=2)

    curve = partial(_curve, source, sizes)
    curves = np.array(
        run_tasks(
            curve, 1 + n_references, as_generator(rng), n_threads, progress, "references", executor
        )
    )
    gap = curves[1:].mean(axis=0) - curves[0]
    error = curves[1:].std(axis=0) * np.sqrt(1 + 1 / n_references)
    suffices = np.append(gap[:-1] >= gap[1:] - error[1:], True)
    return GapResult(
        n_clusters=int(suffices.argmax()) + 1,
        sizes=np.arange(1, len(gap) + 1),
        gap=gap,
        standard_error=error,
        log_dispersion=curves[0],
    )
