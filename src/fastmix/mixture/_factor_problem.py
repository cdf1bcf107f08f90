"""A mixture of factor analyzers as a problem for the driver."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fastmix._core.exceptions import ImpossibleModelError
from fastmix._core.limits import require_memory
from fastmix._core.table import Table
from fastmix._core.threads import spread
from fastmix._core.typing import Floats
from fastmix._kernels.factor import FactorFamily
from fastmix.mixture._degrees import Degrees
from fastmix.mixture._partitions import Partition
from fastmix.mixture._problem import Problem
from fastmix.mixture._units import RELATIVE, measure_units

# Woodbury's identity loses as many digits as B'B / D has.
_LEAST_UNIQUENESS = 1e-9
STARTING_STEPS = 4


class Parts(NamedTuple):
    """Views of the kernel's parameter vector."""

    weights: Floats  # (g,)
    means: Floats  # (g, p)
    loadings: Floats  # (g, p, q)
    uniquenesses: Floats  # (g, p), or (1, p) if shared
    inverse_df: Floats  # (g,)


def parts_of(parameters: Floats, g: int, p: int, q: int, head: int | None = None) -> Parts:
    head, row_size = FactorFamily.layout(head or 2 * g, p)
    rows = parameters[head:].reshape(-1, row_size)[:, :p]
    loadings = rows[g : g * (1 + q)].reshape(g, q, p).mT
    return Parts(parameters[:g], rows[:g], loadings, rows[g * (1 + q) :], parameters[g : 2 * g])


def canonical(loadings: Floats, precisions: Floats) -> Floats:
    """Rotate B so that B' D^-1 B is diagonal and descending, each column's extreme positive."""
    gram = np.einsum("kja,kjb->kab", loadings * precisions[:, :, None], loadings)
    rotated = np.einsum("kab,kja->kbj", np.linalg.eigh(gram)[1][:, :, ::-1], loadings)
    rotated *= np.where(rotated.max(axis=2) >= -rotated.min(axis=2), 1.0, -1.0)[:, :, None]
    return rotated.mT


@lru_cache(maxsize=1)
def arbitrary_loadings(p: int, q: int) -> Floats:
    """Always the same, so that a given partition gives one fit."""
    return np.random.default_rng(0).uniform(-1, 1, (p, q))


class FactorProblem(Problem):
    def __init__(
        self,
        table: Table,
        weights: Floats | None,
        ridge: float,
        n_workers: int,
        n_components: int,
        n_factors: int,
        shared: bool,
        accelerate: bool,
        degrees: Degrees | None,
    ) -> None:
        (n, p), g, q = table.values.shape, n_components, n_factors
        if q >= p:
            raise ImpossibleModelError(f"n_factors={q} must be less than X's n_features={p}.")
        needed = self._fewest_samples(g, q, shared)
        if n < needed and not ridge:
            raise ImpossibleModelError(
                f"n_components={g} with n_factors={q} needs at least {needed} samples, or the "
                f"factors fit them exactly; X has {n}. Lower either."
            )
        require_memory(
            10 * g * (q + 2) * p, f"{g} x {q} factors of {p:,} features", "Lower either."
        )
        self.n_components, self._sizes = g, (g, p, q)
        self._shared, self._accelerate, self.degrees = shared, accelerate, degrees
        self.units = measure_units(table, weights, ridge, False, n_workers)
        self.units.floors[RELATIVE] = _LEAST_UNIQUENESS

    @staticmethod
    def _fewest_samples(g: int, q: int, shared: bool) -> int:
        """A component spends one sample on its mean and one on each factor."""
        return g * (q + 1) + 1 if shared else g * (q + 2)

    def family(self, n_workers: int) -> FactorFamily:
        (g, _, q), units = self._sizes, self.units
        family = FactorFamily(
            units.samples, g, q, self._shared, units.floors, n_workers, spread, self._tails()
        )
        family.expands = self._accelerate
        return family

    def start(self, family: FactorFamily, partition: Partition) -> Floats:
        """Fit each part by a few steps from arbitrary loadings, which act as power iterations."""
        current = np.zeros(family.n_parameters)
        parts = parts_of(current, *self._sizes)
        parts.weights[:], parts.means[:], parts.uniquenesses[:] = 1, partition.centres, 1
        parts.loadings[:] = arbitrary_loadings(*self._sizes[1:])
        parts.inverse_df[:] = self._first_inverse_df()
        family.expands = True
        current = self._fit_parts(family, partition, current, STARTING_STEPS)
        family.expands = self._accelerate
        return current

    def impose(self, parameters: Floats, given: dict[str, Floats]) -> None:
        parts, scale = parts_of(parameters, *self._sizes), self.units.scale
        if self.degrees is not None:
            self.degrees.impose(parts.inverse_df, given.get("df"))
        if "weights" in given:
            parts.weights[:] = given["weights"]
        if "means" in given:
            parts.means[:] = (given["means"] - self.units.centre) / scale
        if "loadings" in given:
            parts.loadings[:] = given["loadings"] / scale[:, None]
        if "uniquenesses" in given:
            uniquenesses = given["uniquenesses"]
            if uniquenesses.min() <= 0 or (
                self._shared and (uniquenesses != uniquenesses[0]).any()
            ):
                raise ValueError("uniquenesses_init must be positive, with equal rows if shared.")
            parts.uniquenesses[:] = uniquenesses[: len(parts.uniquenesses)] / scale**2

    def _df_attributes(self, inverse_df: Floats) -> dict[str, Any]:
        return (
            self.degrees.attributes(inverse_df) if self.degrees else {"df_": None, "_n_free_df": 0}
        )

    def attributes(self, family: FactorFamily, parameters: Floats) -> dict[str, Any]:
        parts, scale = parts_of(parameters, *self._sizes), self.units.scale
        precisions = np.empty(parts.uniquenesses.shape)
        family.floored_precisions(parameters, precisions)
        return {
            "weights_": parts.weights.copy(),
            "means_": parts.means * scale + self.units.centre,
            "loadings_": canonical(parts.loadings, precisions) * scale[:, None],
            "uniquenesses_": np.broadcast_to(scale**2 / precisions, parts.means.shape).copy(),
            "_shares_uniqueness": self._shared,
            **self._df_attributes(parts.inverse_df),
            **dict.fromkeys(("common_loadings_", "factor_means_", "factor_covariances_")),
        }
