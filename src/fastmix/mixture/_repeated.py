"""Mixtures of genes that were measured in replicate."""

import math
from typing import Any

import numpy as np

from fastmix._core.finite import non_finite_error
from fastmix._core.per_sample import as_contrast
from fastmix._core.results import frame
from fastmix._core.table import Table
from fastmix._core.threads import spread
from fastmix._core.typing import Array, Codes, Data, Floats, Seed
from fastmix._kernels.family import Assignment
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.repeated import RepeatedFamily
from fastmix._kernels.samples import Samples
from fastmix.mixture._base import Mixture
from fastmix.mixture._problem import Problem
from fastmix.mixture._repeated_problem import (
    PARAMETER_NAMES,
    RepeatedProblem,
    summarise,
)


class RepeatedMixture(Mixture):
    """Clusters genes by their profiles over conditions that were measured in replicate.

    In cluster i, a replicate of a gene in condition t is ``mu_it`` plus a normal gene-by-condition
    effect plus normal error (Celeux, Martin and Lavergne 2005). The rows of X are what is
    clustered, so X is genes x measurements here. NaN is a missing replicate.

    Parameters
    ----------
    n_components : int
    conditions : (n_measurements,) labels
        The condition of each column. Their counts may differ.

    The other parameters are those of `GaussianMixture`.

    Attributes
    ----------
    conditions_ : (n_conditions,) array
    weights_, effect_variances_, error_variances_ : (n_components,) arrays
    means_ : (n_components, n_conditions) array
    log_likelihood_, trace_, converged_, collapsed_, n_iter_
        As in `GaussianMixture`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 5)) + np.outer(np.arange(200) % 2, [0, 0, 9, 9, 9])
    >>> model = RepeatedMixture(2, ["early"] * 2 + ["late"] * 3, random_state=0).fit(X)
    >>> sorted(model.means_[:, 1].round().tolist())
    [0.0, 9.0]
    """

    _parameter_names = PARAMETER_NAMES
    weights_init = means_init = effect_variances_init = error_variances_init = reg_covar = None
    verbose = 0
    _takes_nan = True
    conditions: Data
    conditions_: Array
    effect_variances_: Floats
    error_variances_: Floats
    _codes: Codes
    _unit: float

    def __init__(
        self,
        n_components: int = 1,
        conditions: Data = None,
        *,
        tol: float | None = None,
        max_iter: int = 10_000,
        n_init: int = 1,
        init_params: str = "auto",
        labels_init: Data = None,
        random_state: Seed = None,
        warm_start: bool = False,
        accelerate: bool = True,
        n_threads: int | None = None,
        progress: bool | None = None,
        executor: Any = None,
    ) -> None:
        self._store(locals())

    def _conditions_of(self, table: Table) -> tuple[Array, Codes]:
        """Without `conditions`, all columns are replicates of one."""
        n_columns = table.values.shape[1]
        if self.conditions is None:
            return np.zeros(1, np.intp), np.zeros(n_columns, np.int32)
        if np.ndim(self.conditions) != 1 or len(self.conditions) != n_columns:
            raise ValueError(f"conditions must have a label for each of X's {n_columns} columns.")
        index = None
        if table.feature_names is not None and hasattr(self.conditions, "iloc"):
            index = frame({}, table.feature_names).index
        return as_contrast(
            self.conditions, "conditions", Table(np.empty((n_columns, 0)), index=index)
        )

    def _estimate(self, table: Table, weights: Floats | None) -> dict[str, Any]:
        conditions, codes = self._conditions_of(table)
        summary = Table(summarise(table, codes, self.n_threads), index=table.index)
        return super()._estimate(summary, weights) | {"conditions_": conditions, "_codes": codes}

    def _problem(
        self, table: Table, weights: Floats | None, ridge: float, n_workers: int
    ) -> Problem:
        return RepeatedProblem(table.values, weights, int(self.n_components))

    def _initial_shapes(self, n_features: int) -> tuple[tuple[int, ...], ...]:
        g = self.n_components
        return (g,), (g, n_features // 2), (g,), (g,)

    def _expect_in_memory(
        self,
        table: Table,
        assignment: Assignment,
        log_density: Floats | None,
        posterior: Floats | None,
        labels: Codes | None,
    ) -> float:
        summary = summarise(table, self._codes, self.n_threads)
        T = self.means_.shape[1]
        unit = self._unit
        samples = Samples(
            Matrix(summary), np.zeros(2 * T + 1), np.repeat([1 / unit, 1, unit**-2], [T, T, 1])
        )
        family = RepeatedFamily(samples, len(self.weights_), self._scoring_workers(samples), spread)
        family.assign_by(assignment)
        variances = np.append(self.effect_variances_, self.error_variances_) / unit**2
        parameters = np.concatenate([self.weights_, self.means_.ravel() / unit, variances])
        total = family.score(parameters, log_density, posterior, labels)
        if not math.isfinite(total):
            raise non_finite_error(table, allow_missing=True)
        jacobians = summary[:, T:-1].sum(axis=1) * math.log(unit)
        if log_density is not None:
            log_density -= jacobians
        return total - float(jacobians.sum())

    def _n_parameters(self) -> int:
        return self.means_.size + 3 * len(self.weights_) - 1

    def _draw(self, component: int, size: int, rng: "np.random.Generator") -> Floats:
        effects = rng.normal(
            0, math.sqrt(self.effect_variances_[component]), (size, self.means_.shape[1])
        )
        errors = rng.normal(
            0, math.sqrt(self.error_variances_[component]), (size, len(self._codes))
        )
        return effects[:, self._codes] + errors

    def _component_means(self) -> Floats:
        return self.means_[:, self._codes]
