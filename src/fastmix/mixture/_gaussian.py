"""Mixtures of normal distributions."""

from typing import Any

import numpy as np

from fastmix._core.options import check_choice
from fastmix._core.table import Table
from fastmix._core.threads import spread
from fastmix._core.typing import Array, Codes, Data, Floats, Mask, Seed
from fastmix._kernels.family import Assignment
from fastmix._kernels.few_rows import score_normals
from fastmix._kernels.gaussian import GaussianFamily, Structure
from fastmix._kernels.samples import Samples
from fastmix.mixture._base import Mixture
from fastmix.mixture._covariance import COVARIANCE_TYPES, CovarianceType, GaussianProblem
from fastmix.mixture._degrees import Degrees


class GaussianMixture(Mixture):
    """A mixture of normal distributions, with scikit-learn's interface.

    A step is one pass over X, at ``n g d^2`` operations for full covariances and ``n g d`` for
    diagonal ones. No array of samples x components is held.

    Parameters
    ----------
    n_components : int
    covariance_type : {"full", "tied", "diag", "tied_diag", "spherical", "tied_spherical"}
    tol : float or None
        None stops when the total log-likelihood still to gain is about 0.001. A number stops when
        one step changes the mean log-likelihood by less than that.
    reg_covar : float or None
        None puts a floor under each variance, far below its feature's own. A number is added to
        each variance.
    max_iter : int
        The most EM steps for one start.
    n_init : int
        The number of starts. One that collapses loses to any that does not.
    init_params : str
        How a start partitions the samples: "kmeans", "k-means++", "random", "random_from_data",
        "ward", "pca" or "quantiles". "auto" makes short runs from all of these and finishes the
        best; with a numeric `tol` it is "kmeans".
    weights_init, means_init, precisions_init : arrays or None
    labels_init : (n_samples,) labels or None
        A partition to start from. Components follow the sorted labels.
    random_state : int, Generator, RandomState or None
    warm_start : bool
        Start from the last fit.
    verbose, verbose_interval : int
        Print the best start's log-likelihood every `verbose_interval` steps.
    accelerate : bool
        Extrapolate EM. The likelihood still never falls.
    n_threads : int or None
        None uses every core that the process may use. The result does not depend on it.
    progress : bool or None
        None shows a bar on a terminal or in a notebook, after two seconds.
    executor : concurrent.futures.Executor or None
        Runs the `n_init` starts. It is not pickled or saved with the model.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : arrays
        Shaped as in scikit-learn; (n_features,) for "tied_diag", a scalar for "tied_spherical".
    log_likelihood_ : float
        The total over the training samples.
    trace_ : (steps,) array
        The total log-likelihood after each step.
    converged_, collapsed_ : bool
    n_iter_, lower_bound_, lower_bounds_
        As in scikit-learn.

    Examples
    --------
    >>> X = [[0.0], [0.1], [0.3], [5.0], [5.2], [5.3]]
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> sorted(model.means_.round(2).ravel().tolist())
    [0.13, 5.17]
    """

    _parameter_names = ("weights", "means", "precisions")
    covariance_type: str
    covariances_: Floats
    precisions_: Floats
    precisions_cholesky_: Floats
    _covariance_type: str | None = None  # as fitted

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int = 10_000,
        n_init: int = 1,
        init_params: str = "auto",
        weights_init: Data = None,
        means_init: Data = None,
        precisions_init: Data = None,
        labels_init: Data = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        n_threads: int | None = None,
        progress: bool | None = None,
        executor: Any = None,
    ) -> None:
        self._store(locals())

    def _degrees(self) -> Degrees | None:
        return None

    def _asked_type(self) -> CovarianceType:
        return COVARIANCE_TYPES[
            check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        ]

    def _fitted_type(self) -> CovarianceType:
        return (
            COVARIANCE_TYPES[self._covariance_type] if self._covariance_type else self._asked_type()
        )

    def _estimate(self, table: Table, weights: Floats | None) -> dict[str, Any]:
        return super()._estimate(table, weights) | {"_covariance_type": self.covariance_type}

    def _of_few_rows(self, X: Data, output: int) -> Array | None:
        if self._covariance_type is None or self._redundant is not None:
            return None
        structure, tied = COVARIANCE_TYPES[self._covariance_type]
        return score_normals(
            X, self.weights_, self.means_, self.precisions_cholesky_, structure, tied, output
        )

    def _problem(
        self, table: Table, weights: Floats | None, ridge: float, n_workers: int
    ) -> GaussianProblem:
        g = int(self.n_components)
        return GaussianProblem(
            table, weights, ridge, n_workers, g, self._asked_type(), self._degrees()
        )

    def _initial_shapes(self, n_features: int) -> tuple[tuple[int, ...], ...]:
        g = self.n_components
        return (g,), (g, n_features), self._asked_type().shape(g, n_features)

    def _score(
        self,
        samples: Samples,
        ignored: Mask | None,
        assignment: Assignment,
        log_density: Floats | None,
        posterior: Floats | None,
        labels: Codes | None,
    ) -> float:
        kind = self._fitted_type()
        weights = np.ascontiguousarray(self.weights_, np.float64)
        means = np.ascontiguousarray(self.means_, np.float64)
        factors = np.asarray(self.precisions_cholesky_, np.float64)
        g, d = len(weights), samples.n_features
        if means.shape != (g, d) or factors.shape != kind.shape(g, d):
            raise ValueError("weights_, means_ and precisions_cholesky_ do not agree in shape.")
        if ignored is not None:
            means = means * ~ignored
            if kind.structure == Structure.FULL:
                factors = np.where(ignored, np.eye(d), factors)
        tails, inverse_df = self._fitted_tails()
        family = GaussianFamily(
            samples, g, *kind, None, self._scoring_workers(samples), spread, tails
        )
        family.assign_by(assignment)
        return family.score(
            weights, means, factors.ravel(), inverse_df, log_density, posterior, labels
        )

    def _n_parameters(self) -> int:
        g, d = len(self.weights_), self._n_informative()
        return g - 1 + g * d + self._fitted_type().n_parameters(g, d)

    def _draw(self, component: int, size: int, rng: "np.random.Generator") -> Floats:
        kind = self._fitted_type()
        covariance = np.asarray(self.covariances_ if kind.tied else self.covariances_[component])
        noise = rng.standard_normal((size, self.means_.shape[1]))
        if kind.structure == Structure.FULL:
            return noise @ np.linalg.cholesky(covariance).T
        return noise * np.sqrt(covariance)
