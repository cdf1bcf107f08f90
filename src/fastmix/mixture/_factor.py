"""Mixtures of factor analyzers."""

import math
from typing import Any

import numpy as np

from fastmix._core.em import Stopping
from fastmix._core.exceptions import NonFiniteError
from fastmix._core.finite import non_finite_error
from fastmix._core.options import check_choice, check_integer
from fastmix._core.store import SAMPLES, Store
from fastmix._core.table import Table
from fastmix._core.threads import spread
from fastmix._core.transformer import Transforms
from fastmix._core.typing import Array, Codes, Data, Floats, Mask, Seed
from fastmix._kernels.factor import FactorFamily
from fastmix._kernels.family import Assignment
from fastmix._kernels.samples import Samples
from fastmix.mixture._base import Mixture
from fastmix.mixture._common_factors import (
    COMMON_NAMES,
    CommonFactorProblem,
    expected_common_factors,
)
from fastmix.mixture._copies import refit_without_copies
from fastmix.mixture._degrees import Degrees
from fastmix.mixture._factor_problem import FactorProblem, parts_of

_LEAST_REMAINING = 1e-4


class FactorMixture(Mixture, Transforms):
    """A mixture of factor analyzers (McLachlan, Peel and Bean 2003), fitted by AECM.

    Component i has covariance ``B_i B_i' + D_i``, with B_i of shape (p, q) and D_i diagonal. A
    step costs ``n p g q`` operations and no p x p matrix is formed, so p may far exceed n.

    Parameters
    ----------
    n_components : int
    n_factors : int
    uniqueness : {"shared", "separate"}
        Whether the components have one D.
    loadings : {"separate", "common"}
        "common" gives all components one A, with ``B_i B_i' = A Omega_i A'`` and means in the span
        of A (Baek, McLachlan and Flack 2010). That needs far fewer parameters, and a shared D.
    df : None, "separate", "shared" or float
        None gives normal components, and the rest t components as in `StudentMixture`.
    weights_init, means_init, loadings_init, uniquenesses_init : arrays or None
        Shaped as the attributes.

    The other parameters are those of `GaussianMixture`.

    Attributes
    ----------
    weights_ : (g,) array
    means_, uniquenesses_ : (g, p) arrays
    loadings_ : (g, p, q) array
        Rotated so that ``B' D^-1 B`` is diagonal and descending.
    df_ : (g,) array or None
    common_loadings_, factor_means_, factor_covariances_ : arrays or None
        For common loadings: A (p, q) with ``A' D^-1 A = I``, and each component's mean (g, q) and
        covariance (g, q, q) of the factors.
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
    n_factors: int
    uniqueness: str
    loadings: str
    df: str | float | None
    df_: Floats | None
    common_loadings_: Floats | None = None
    factor_means_: Floats | None
    factor_covariances_: Floats | None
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
        df: str | float | None = None,
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int = 10_000,
        n_init: int = 1,
        init_params: str = "auto",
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
        executor: Any = None,
    ) -> None:
        self._store(locals())

    def _problem(
        self, table: Table, weights: Floats | None, ridge: float, n_workers: int
    ) -> FactorProblem:
        common = check_choice("loadings", self.loadings, ("separate", "common")) == "common"
        return (CommonFactorProblem if common else FactorProblem)(
            table,
            weights,
            ridge,
            n_workers,
            int(self.n_components),
            check_integer("n_factors", self.n_factors),
            check_choice("uniqueness", self.uniqueness, ("shared", "separate")) == "shared",
            self.accelerate is True,
            None if self.df is None else Degrees.read(self.df, self.accelerate is True),
        )

    def _stopping(self, total_weight: float) -> Stopping:
        """A uniqueness can creep toward zero more slowly than Aitken's estimate assumes."""
        return super()._stopping(total_weight)._replace(least_remaining=_LEAST_REMAINING)

    def _given_values(self, table: Table) -> dict[str, Floats]:
        given = super()._given_values(table)
        if self.loadings == "common" and self.warm_start and self.common_loadings_ is not None:
            given |= {name: getattr(self, name + "_") for name in COMMON_NAMES}
        return given

    def _estimate(self, table: Table, weights: Floats | None) -> dict[str, Any]:
        fitted = super()._estimate(table, weights)
        is_given = self.warm_start or any(
            getattr(self, f"{n}_init") is not None for n in self._parameter_names
        )
        if not fitted["collapsed_"] or is_given:
            return fitted
        return refit_without_copies(self, table, weights) or fitted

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
        tails, inverse_df = self._fitted_tails()
        family = FactorFamily(
            samples, g, q, False, None, self._scoring_workers(samples), spread, tails
        )
        parameters = np.zeros(family.n_parameters)
        parts = parts_of(parameters, g, p, q)
        parts.inverse_df[:] = 0 if inverse_df is None else inverse_df
        for part, name in zip(parts, self._parameter_names, strict=False):
            part[:] = getattr(self, name + "_")
        if ignored is not None:
            parts.means[:, ignored] = 0
        family.assign_by(assignment)
        return family.score(parameters, log_density, posterior, labels, factor_scores)

    def transform(self, X: Data) -> Any:
        """The expected factors of each sample, averaged over components by their posteriors."""
        table = self._new_samples(X)
        if not isinstance(table.values, Store):
            return self._contained(X, self._expected_factors(table.values, table.feature_names))
        try:
            pieces = [piece for _, piece in table.values.map(SAMPLES, self._expected_factors)]
        except NonFiniteError:
            raise non_finite_error(table) from None
        return self._contained(X, np.vstack(pieces))

    def _names_out(self, names_in: Array) -> Array:
        return self._numbered(self.loadings_.shape[2])

    def _expected_factors(self, values: Array, names: Array | None = None) -> Floats:
        table = Table(values, names)
        if self.common_loadings_ is not None:
            return expected_common_factors(self, table)
        scores = np.zeros((len(table.values), self.loadings_.shape[2]))
        samples = self._read(table, self._redundant)
        total = self._score(
            samples, self._redundant, Assignment.POSTERIOR, None, None, None, scores
        )
        if not math.isfinite(total):
            raise non_finite_error(table)
        return scores

    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Any:
        """Fit, and return the expected factors of the samples."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def _n_parameters(self) -> int:
        (g, _, q), p = self.loadings_.shape, self._n_informative()
        if self.common_loadings_ is not None:  # the overall mean, A, D, and each xi and Omega
            return int(g - 1 + p * (q + 2) - q * (q + 1) + g * (q + q * (q + 1) // 2))
        n_uniquenesses = p if self._shares_uniqueness else g * p
        return int(g - 1 + g * (p + p * q - q * (q - 1) // 2) + n_uniquenesses)

    def _draw(self, component: int, size: int, rng: "np.random.Generator") -> Floats:
        _, p, q = self.loadings_.shape
        common = rng.standard_normal((size, q)) @ self.loadings_[component].T
        return common + rng.standard_normal((size, p)) * np.sqrt(self.uniquenesses_[component])
