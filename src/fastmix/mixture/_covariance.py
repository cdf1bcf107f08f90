"""The six covariance types, and normal or t mixtures of them as a problem for the driver."""

from typing import Any, NamedTuple

import numpy as np

from fastmix._core.exceptions import ImpossibleModelError
from fastmix._core.limits import require_memory
from fastmix._core.table import Table
from fastmix._core.threads import spread
from fastmix._core.typing import Floats
from fastmix._kernels.gaussian import GaussianFamily, Structure
from fastmix.mixture._degrees import Degrees
from fastmix.mixture._partitions import Partition
from fastmix.mixture._problem import Problem
from fastmix.mixture._units import measure_units, set_conditional_floors

_ROBUST_STEPS = 5
_N_AXES = {Structure.FULL: 2, Structure.DIAGONAL: 1, Structure.SPHERICAL: 0}
_TOO_WIDE = "Use FactorMixture, or covariance_type='diag'."


class CovarianceType(NamedTuple):
    structure: Structure
    tied: bool

    def shape(self, g: int, d: int) -> tuple[int, ...]:
        return (g,) * (not self.tied) + (d,) * _N_AXES[self.structure]

    def n_parameters(self, g: int, d: int) -> int:
        each = {Structure.FULL: d * (d + 1) // 2, Structure.DIAGONAL: d, Structure.SPHERICAL: 1}
        return each[self.structure] * (1 if self.tied else g)


COVARIANCE_TYPES = {
    "full": CovarianceType(Structure.FULL, False),
    "tied": CovarianceType(Structure.FULL, True),
    "diag": CovarianceType(Structure.DIAGONAL, False),
    "tied_diag": CovarianceType(Structure.DIAGONAL, True),
    "spherical": CovarianceType(Structure.SPHERICAL, False),
    "tied_spherical": CovarianceType(Structure.SPHERICAL, True),
}


class GaussianProblem(Problem):
    def __init__(
        self,
        table: Table,
        weights: Floats | None,
        ridge: float,
        n_workers: int,
        n_components: int,
        kind: CovarianceType,
        degrees: Degrees | None,
    ) -> None:
        n, d = table.values.shape
        self.n_components, self._kind, self.degrees = n_components, kind, degrees
        self._is_full = kind.structure == Structure.FULL
        is_spherical = kind.structure == Structure.SPHERICAL
        self.units = measure_units(table, weights, ridge, is_spherical, n_workers)
        self._scale = self.units.scale[0] if is_spherical else self.units.scale
        self._shape = kind.shape(n_components, d)
        if not self._is_full:
            return
        # A little short of samples is a collapse, which a fit reports; far short is hopeless.
        if d > 2 * n and not ridge and np.sum(~self.units.redundant) > 2 * n:
            raise ImpossibleModelError(
                f"A full covariance of {d:,} features cannot be estimated from {n} samples. "
                + _TOO_WIDE
            )
        size = d * d * (1 if kind.tied else n_components)
        require_memory(12 * size, f"Full covariances of {d:,} features", _TOO_WIDE)
        set_conditional_floors(self.units, n_workers)

    def family(self, n_workers: int) -> GaussianFamily:
        units = self.units
        return GaussianFamily(
            units.samples,
            self.n_components,
            *self._kind,
            units.floors,
            n_workers,
            spread,
            self._tails(),
        )

    def _means(self, parameters: Floats) -> Floats:
        g = self.n_components
        return parameters[g : g * (1 + len(self.units.centre))].reshape(g, -1)

    def start(self, family: GaussianFamily, partition: Partition) -> Floats:
        about = np.zeros(family.n_parameters)
        self._means(about)[:] = partition.centres
        if self.degrees is None:
            return self._fit_parts(family, partition, about, 1)
        # Outliers must lose their weight before the parts may exchange samples.
        g, d = partition.centres.shape
        about[g * (1 + d) : -g].reshape(self._shape)[...] = np.eye(d) if self._is_full else 1
        about[:g], about[-g:] = 1, self._first_inverse_df()
        return self._fit_parts(family, partition, about, _ROBUST_STEPS)

    def impose(self, parameters: Floats, given: dict[str, Floats]) -> None:
        g = self.n_components
        if self.degrees is not None:
            self.degrees.impose(parameters[-g:], given.get("df"))
        if "weights" in given:
            parameters[:g] = given["weights"]
        if "means" in given:
            self._means(parameters)[:] = (given["means"] - self.units.centre) / self.units.scale
        if "precisions" in given:
            covariances = self._standard_covariances(given["precisions"])
            parameters[g * (1 + len(self.units.centre)) :][: covariances.size] = covariances.ravel()

    def _standard_covariances(self, precisions: Floats) -> Floats:
        if not self._is_full:
            if precisions.min() <= 0:
                raise ValueError("precisions_init must be positive.")
            return 1 / (precisions * self._scale**2)
        precisions = precisions * (self._scale[:, None] * self._scale)
        try:
            if np.abs(precisions - precisions.mT).max() > 1e-6 * np.abs(precisions).max():
                raise np.linalg.LinAlgError
            root = np.linalg.inv(np.linalg.cholesky(precisions))
        except np.linalg.LinAlgError:
            raise ValueError("precisions_init must be symmetric and positive definite.") from None
        return root.mT @ root

    def attributes(self, family: GaussianFamily, parameters: Floats) -> dict[str, Any]:
        both = np.empty((2, *self._shape))
        family.factorisations(parameters, both.reshape(2, -1))
        roots = both[0] * self._scale
        if self._is_full:
            factors = both[1] / self._scale[:, None]
            covariances, precisions = roots.mT @ roots, factors @ factors.mT
        else:
            factors = both[1] / self._scale
            covariances, precisions = roots**2, factors**2
        return {
            "weights_": parameters[: self.n_components].copy(),
            "means_": self._means(parameters) * self.units.scale + self.units.centre,
            "covariances_": covariances,
            "precisions_": precisions,
            "precisions_cholesky_": factors,
            **(self.degrees.attributes(parameters[-self.n_components :]) if self.degrees else {}),
        }
