"""A mixture of replicated measurements as a problem for the driver."""

import math
from typing import Any

import numpy as np

from fastmix._core.finite import non_finite_error
from fastmix._core.moments import Groups, group_moments
from fastmix._core.table import Table
from fastmix._core.threads import spread
from fastmix._core.typing import Codes, Floats
from fastmix._kernels.repeated import RepeatedFamily
from fastmix.mixture._partitions import Partition, Partitioner
from fastmix.mixture._problem import Problem
from fastmix.mixture._units import Units, measure_units

PARAMETER_NAMES = ("weights", "means", "effect_variances", "error_variances")
_STARTING_STEPS = 6


def summarise(table: Table, conditions: Codes, n_threads: int | None) -> Floats:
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
        return dict(zip(PARAMETER_NAMES, zip(origins, units, strict=True), strict=True))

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
