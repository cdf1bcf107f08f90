"""k-means, as the hard form of the tied spherical normal mixture."""

from typing import Self

import numpy as np

from fastmix._core.estimator import Estimator
from fastmix._core.exceptions import ConvergenceWarning, warn
from fastmix._core.finite import non_finite_error
from fastmix._core.options import check_integer, check_number
from fastmix._core.per_sample import as_weights
from fastmix._core.principal_axes import principal_scores
from fastmix._core.progress import Progress
from fastmix._core.random import as_generator, task_streams
from fastmix._core.table import Table, as_table
from fastmix._core.threads import map_tasks, thread_count
from fastmix._core.typing import Data, Floats, Indices, Seed
from fastmix._kernels.ascent import Ascent
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.samples import Samples
from fastmix.mixture._blocks import NearestOf
from fastmix.mixture._partitions import Partitioner
from fastmix.mixture._units import Units, measure_units


def _best_run(
    units: Units,
    k: int,
    n_init: int,
    least_gain: float,
    max_iter: int,
    rng: "np.random.Generator",
    n_workers: int,
    progress: bool | None,
) -> tuple[Floats, Ascent]:
    is_small = units.values.size * k < 20_000  # mostly Python, which threads cannot share
    shares_starts = n_init >= 2 * n_workers > 2 and not is_small
    shared = Partitioner(units, k, n_workers)

    def run(stream: "np.random.Generator") -> tuple[Floats, Ascent]:
        partitioner = Partitioner(units, k, 1) if shares_starts else shared
        found = partitioner.lloyd(partitioner.seeds(stream), least_gain, max_iter)
        bar.advance()
        return found

    streams = [rng] * n_init if is_small else task_streams(rng, n_init)
    with Progress(progress, n_init, "starts") as bar:
        runs = map_tasks(run, streams, n_workers if shares_starts else 1)
    return max(runs, key=lambda run: run[1].log_likelihood)


class KMeans(Estimator):
    """k-means from k-means++ seeds, by Lloyd's algorithm.

    Parameters
    ----------
    n_clusters, n_init, max_iter : int
    tol : float
        Stop when a step lowers the inertia by less than this share of one feature's total squares.
    random_state, n_threads, progress

    Attributes
    ----------
    cluster_centers_ : (n_clusters, n_features) array
    labels_ : (n_samples,) array
    inertia_ : float
        The weighted sum of squared distances to the nearest centres.
    n_iter_ : int
    converged_ : bool
    """

    _kind = "clusterer"
    cluster_centers_: Floats
    labels_: Indices
    inertia_: float
    n_iter_: int
    converged_: bool

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_init: int = 10,
        max_iter: int = 1000,
        tol: float = 1e-6,
        random_state: Seed = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_threads = n_threads
        self.progress = progress

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fit to samples x features `X`; `y` is ignored."""
        table, k = as_table(X), check_integer("n_clusters", self.n_clusters)
        if k > len(table.values):
            raise ValueError(f"n_clusters={k} is more than n_samples={len(table.values)}.")
        weights = (
            None if sample_weight is None else as_weights(sample_weight, "sample_weight", table)
        )
        n_init = check_integer("n_init", self.n_init)
        max_iter = check_integer("max_iter", self.max_iter)
        least_gain = max(check_number("tol", self.tol) / 2, 1e-14)
        rng = as_generator(self.random_state, "random_state")
        n_workers = thread_count(self.n_threads, 30.0 * table.values.size * k * n_init)
        units = measure_units(table, weights, 0.0, True, n_workers)
        n, p = table.values.shape
        if p > 4 * n and n < 30 * k * n_init:
            # The starts need only the distances, which n coordinates hold.
            scores = Table(principal_scores(units.standardised(slice(None))))
            compact = measure_units(scores, weights, 0.0, True, 1)
            centres = _best_run(
                compact, k, n_init, least_gain, max_iter, rng, n_workers, self.progress
            )[0]
            partitioner = Partitioner(units, k, n_workers)
            start = partitioner.from_labels(Partitioner(compact, k, 1).from_centres(centres).labels)
            centres, ascent = partitioner.lloyd(start.centres, least_gain, max_iter)
        else:
            centres, ascent = _best_run(
                units, k, n_init, least_gain, max_iter, rng, n_workers, self.progress
            )
        centres = centres * units.scale + units.centre
        labels, inertia = self._nearest(table, centres, weights)
        if not ascent.converged:
            warn(
                f"k-means did not converge in {max_iter} iterations. Raise max_iter.",
                ConvergenceWarning,
            )
        self._commit(
            table,
            cluster_centers_=centres,
            labels_=labels,
            inertia_=inertia,
            n_iter_=ascent.n_steps,
            converged_=ascent.converged,
        )
        return self

    def _nearest(
        self, table: Table, centres: Floats, weights: Floats | None = None
    ) -> tuple[Indices, float]:
        samples = Samples(Matrix(table.values), weights=weights)
        n_workers = thread_count(self.n_threads, 3.0 * table.values.size * len(centres))
        labels, inertia = NearestOf(centres).labels(samples, n_workers)
        if not np.isfinite(inertia):
            raise non_finite_error(table)
        return labels.astype(np.intp), inertia

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Indices:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Data) -> Indices:
        """The nearest centre of each sample."""
        return self._nearest(self._new_samples(X), self.cluster_centers_)[0]

    def score(self, X: Data, y: Data = None) -> float:
        """Minus the inertia of these samples."""
        return -self._nearest(self._new_samples(X), self.cluster_centers_)[1]
