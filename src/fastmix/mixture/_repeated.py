"""Mixtures of genes that were measured in replicate."""

import math
from typing import Any

import numpy as np

from fastmix._core.moments import Groups, group_moments
from fastmix._core.per_sample import as_contrast
from fastmix._core.results import frame
from fastmix._core.table import Table, non_finite_error
from fastmix._core.threads import spread
from fastmix._core.typing import Array, Codes, Data, Floats, Seed
from fastmix._kernels.family import Assignment
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.repeated import RepeatedFamily
from fastmix._kernels.samples import Samples
from fastmix.mixture._base import Mixture
from fastmix.mixture._partitions import Partition, Partitioner
from fastmix.mixture._problem import Problem
from fastmix.mixture._units import Units, measure_units

_STARTING_STEPS = 6


def _summarise(table: Table, conditions: Codes, n_threads: int | None) -> Floats:
    """Each gene as the kernel reads it: its condition means, their counts, and squares within."""
    n_conditions = conditions.max() + 1
    groups = Groups.by_code(conditions, n_conditions)
    moments = group_moments(table.values.T, groups, n_threads, pooled=n_conditions, counts=True)
    if moments.has_infinite:
        raise non_finite_error(table, allow_missing=True)
    if not moments.counts.any(axis=0).all():
        raise ValueError(f"Row {moments.counts.any(axis=0).argmin()} of X has no values. Drop it.")
    with np.errstate(over="ignore"):
        means = moments.origin + moments.unit * moments.mean
        squares = moments.squares * moments.unit**2
    # A condition without values has no say in the likelihood, so any typical mean will do.
    typical = np.nansum(means, axis=1) / np.maximum((moments.counts > 0).sum(axis=1), 1)
    return np.vstack(
        [np.where(moments.counts > 0, means, typical[:, None]), moments.counts, squares]
    ).T


class RepeatedProblem(Problem):
    def __init__(self, summary: Floats, weights: Floats | None, n_components: int) -> None:
        self.n_components, self._n_conditions = n_components, summary.shape[1] // 2
        T = self._n_conditions
        if not (summary[:, T:-1] > 1).any():
            raise ValueError(
                f"No condition is replicated, with n_features={T}. "
                "Name each column's condition in conditions."
            )
        if not summary[:, T:-1].any(axis=0).all():
            raise ValueError("One of conditions has no values in X. Drop its columns.")
        profile = measure_units(Table(summary[:, :T]), weights, 0.0, True, 1)
        within = np.average(summary[:, -1], weights=weights) / summary[:, T:-1].sum(axis=1).mean()
        self._unit = math.sqrt(profile.scale[0] ** 2 + within)
        scale = np.repeat([self._unit, 1, self._unit**2], [T, T, 1])
        centre = np.append(profile.centre, np.zeros(T + 1))
        self.units = Units(summary, weights, centre, scale, 1 / scale, np.zeros((4, 2 * T + 1)))

    def family(self, n_workers: int) -> RepeatedFamily:
        return RepeatedFamily(self.units.samples, self.n_components, n_workers, spread)

    def partitioner(self, n_workers: int) -> Partitioner:
        units, T = self.units, self._n_conditions
        centre, scale = units.centre[:T], units.scale[:T]
        profiles = Units(
            units.values[:, :T], units.weights, centre, scale, 1 / scale, np.ones((4, T))
        )
        return Partitioner(profiles, self.n_components, n_workers)

    def log_jacobian(self) -> float:
        counts = self.units.values[:, self._n_conditions : -1].sum(axis=1)
        mean_count = np.average(counts, weights=self.units.weights)
        return float(mean_count * self.units.samples.total_weight * math.log(self._unit))

    def _parts(self, parameters: Floats) -> list[Floats]:
        g = self.n_components
        return [
            parameters[:g],
            parameters[g : -2 * g].reshape(g, -1),
            *parameters[-2 * g :].reshape(2, g),
        ]

    def start(self, family: RepeatedFamily, partition: Partition) -> Floats:
        current = np.full(family.n_parameters, 0.1)
        self._parts(current)[1][:] = partition.centres
        return self._fit_parts(family, partition, current, _STARTING_STEPS)

    def _maps(self) -> dict[str, tuple[Any, float]]:
        """The origin and unit of each part."""
        origins = 0, self.units.centre[: self._n_conditions], 0, 0
        units = 1, self._unit, self._unit**2, self._unit**2
        return dict(
            zip(RepeatedMixture._parameter_names, zip(origins, units, strict=True), strict=True)
        )

    def impose(self, parameters: Floats, given: dict[str, Floats]) -> None:
        for part, (name, (origin, unit)) in zip(
            self._parts(parameters), self._maps().items(), strict=True
        ):
            if name in given:
                part[:] = (given[name] - origin) / unit

    def attributes(self, family: RepeatedFamily, parameters: Floats) -> dict[str, Any]:
        self._parts(parameters)[3].clip(1e-20, out=self._parts(parameters)[3])
        pairs = zip(self._parts(parameters), self._maps().items(), strict=True)
        fitted = {f"{name}_": part * unit + origin for part, (name, (origin, unit)) in pairs}
        return fitted | {"_unit": self._unit}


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

    _parameter_names = ("weights", "means", "effect_variances", "error_variances")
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
        summary = Table(_summarise(table, codes, self.n_threads), index=table.index)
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
        summary = _summarise(table, self._codes, self.n_threads)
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
