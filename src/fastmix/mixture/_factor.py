"""Mixtures of factor analyzers."""

import math

import numpy as np

from fastmix._core.options import check_choice, check_integer
from fastmix._core.table import Table, non_finite_error
from fastmix._core.threads import spread
from fastmix._core.typing import Codes, Data, Floats, Mask, Seed
from fastmix._kernels.factor import FactorFamily
from fastmix._kernels.family import Assignment
from fastmix._kernels.samples import Samples
from fastmix.mixture._base import Mixture
from fastmix.mixture._factor_problem import FactorProblem, parts_of


class FactorMixture(Mixture):
    """A mixture of factor analyzers (McLachlan, Peel and Bean 2003), fitted by AECM.

    Component i has covariance ``B_i B_i' + D_i``, with B_i of shape (p, q) and D_i diagonal. A
    step costs ``n p g q`` operations and no p x p matrix is formed, so p may far exceed n.

    Parameters
    ----------
    n_components : int
    n_factors : int
    uniqueness : {"shared", "separate"}
        Whether the components have one D.
    loadings : {"separate"}
    weights_init, means_init, loadings_init, uniquenesses_init : arrays or None
        Shaped as the attributes.

    The other parameters are those of `GaussianMixture`.

    Attributes
    ----------
    weights_ : (g,) array
    means_, uniquenesses_ : (g, p) arrays
    loadings_ : (g, p, q) array
        Rotated so that ``B' D^-1 B`` is diagonal and descending.
    log_likelihood_, trace_, converged_, collapsed_, n_iter_
        As in `GaussianMixture`.

    Examples
    --------
    >>> from fastmix.datasets import simulate_study
    >>> study = simulate_study(n_samples=40, n_features=500, rng=0)
    >>> FactorMixture(2, 3, random_state=0).fit(study.X).transform(study.X).shape
    (40, 3)
    """

    _parameter_names = ("weights", "means", "loadings", "uniquenesses")
    loadings_: Floats
    uniquenesses_: Floats
    _shares_uniqueness = False

    def __init__(
        self,
        n_components: int = 1,
        n_factors: int = 1,
        *,
        uniqueness: str = "shared",
        loadings: str = "separate",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int = 10_000,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Data = None,
        means_init: Data = None,
        loadings_init: Data = None,
        uniquenesses_init: Data = None,
        labels_init: Data = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_factors = n_factors
        self.uniqueness = uniqueness
        self.loadings = loadings
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.loadings_init = loadings_init
        self.uniquenesses_init = uniquenesses_init
        self.labels_init = labels_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.accelerate = accelerate
        self.n_threads = n_threads
        self.progress = progress

    def _problem(
        self, table: Table, weights: Floats | None, ridge: float, n_workers: int
    ) -> FactorProblem:
        check_choice("loadings", self.loadings, ("separate",))
        return FactorProblem(
            table,
            weights,
            ridge,
            n_workers,
            int(self.n_components),
            check_integer("n_factors", self.n_factors),
            check_choice("uniqueness", self.uniqueness, ("shared", "separate")) == "shared",
            self.accelerate is True,
        )

    def _initial_shapes(self, n_features: int) -> tuple[tuple[int, ...], ...]:
        g, p = self.n_components, n_features
        return (g,), (g, p), (g, p, self.n_factors), (g, p)

    def _score(
        self,
        samples: Samples,
        ignored: Mask | None,
        assignment: Assignment,
        log_density: Floats | None,
        posterior: Floats | None,
        labels: Codes | None,
        factor_scores: Floats | None = None,
    ) -> float:
        g, p, q = len(self.weights_), samples.n_features, np.shape(self.loadings_)[-1]
        family = FactorFamily(samples, g, q, False, None, self._scoring_workers(samples), spread)
        parameters = np.zeros(family.n_parameters)
        for part, name in zip(parts_of(parameters, g, p, q), self._parameter_names, strict=True):
            part[:] = getattr(self, name + "_")
        if ignored is not None:
            parts_of(parameters, g, p, q).means[:, ignored] = 0
        family.assign_by(assignment)
        return family.score(parameters, log_density, posterior, labels, factor_scores)

    def transform(self, X: Data) -> Floats:
        """The expected factors of each sample, averaged over components by their posteriors."""
        table = self._new_samples(X)
        scores = np.zeros((len(table.values), self.loadings_.shape[2]))
        samples = self._read(table, self._redundant)
        total = self._score(
            samples, self._redundant, Assignment.POSTERIOR, None, None, None, scores
        )
        if not math.isfinite(total):
            raise non_finite_error(table)
        return scores

    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Floats:
        """Fit, and return the expected factors of the samples."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def _n_parameters(self) -> int:
        (g, _, q), p = self.loadings_.shape, self._n_informative()
        n_uniquenesses = p if self._shares_uniqueness else g * p
        return int(g - 1 + g * (p + p * q - q * (q - 1) // 2) + n_uniquenesses)

    def _draw(self, component: int, size: int, rng: "np.random.Generator") -> Floats:
        _, p, q = self.loadings_.shape
        common = rng.standard_normal((size, q)) @ self.loadings_[component].T
        return common + rng.standard_normal((size, p)) * np.sqrt(self.uniquenesses_[component])
