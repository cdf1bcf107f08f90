"""A mixture of common factor analyzers as a problem for the driver."""

from typing import Any

import numpy as np

from fastmix._core.linear_rule import LinearRule
from fastmix._core.table import Table
from fastmix._core.threads import spread
from fastmix._core.typing import Floats
from fastmix._kernels.common_factor import CommonFactorFamily
from fastmix.mixture._factor_problem import (
    STARTING_STEPS,
    FactorProblem,
    Parts,
    arbitrary_loadings,
    canonical,
    parts_of,
)
from fastmix.mixture._partitions import Partition
from fastmix.mixture._units import ABSOLUTE

COMMON_NAMES = ("common_loadings", "factor_means", "factor_covariances")

# Of a feature's variance. These factors explain the means too, and the rest is found by difference.
_LEAST_UNIQUENESS = 1e-12


class CommonFactorProblem(FactorProblem):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        floors = self.units.floors[ABSOLUTE]
        np.maximum(floors, _LEAST_UNIQUENESS, out=floors)

    @staticmethod
    def _fewest_samples(g: int, q: int, shared: bool) -> int:
        if not shared:
            raise ValueError("loadings='common' needs uniqueness='shared'.")
        return max(g, q + 2)

    def family(self, n_workers: int) -> CommonFactorFamily:
        (g, _, q), units = self._sizes, self.units
        family = CommonFactorFamily(
            units.samples, g, q, units.floors, n_workers, spread, self._tails()
        )
        family.refits = self._accelerate
        return family

    def _parts(self, parameters: Floats) -> tuple[Parts, Floats, Floats]:
        """The parts of the one analyzer, and each component's factor mean and covariance."""
        g, p, q = self._sizes
        head = g * (2 + q + q * q)
        parts = parts_of(parameters, 1, p, q, head)
        means, covariances = parameters[2 * g : g * (2 + q)], parameters[g * (2 + q) : head]
        parts = parts._replace(weights=parameters[:g], inverse_df=parameters[g : 2 * g])
        return parts, means.reshape(g, q), covariances.reshape(g, q, q)

    def start(self, family: Any, partition: Partition) -> Floats:
        current, (g, p, q) = np.zeros(family.n_parameters), self._sizes
        parts, _, covariances = self._parts(current)
        parts.weights[:] = 1
        parts.uniquenesses[:] = 1
        parts.inverse_df[:] = self._first_inverse_df()
        parts.loadings[0], covariances[:] = arbitrary_loadings(p, q), np.eye(q)
        # The factors must span the means, so start them toward those.
        n_means = min(g - 1, q)
        parts.loadings[0, :, :n_means] *= 1e-3
        parts.loadings[0, :, :n_means] += (partition.centres[1:] - partition.centres[0])[:n_means].T
        parts.loadings[0, self.units.redundant] = 0
        family.refits = False  # before A fits, it would shrink a factor to nothing
        current = self._fit_parts(family, partition, current, STARTING_STEPS)
        family.refits = self._accelerate
        return current

    def impose(self, parameters: Floats, given: dict[str, Floats]) -> None:
        (parts, means, covariances), scale = self._parts(parameters), self.units.scale
        if self.degrees is not None:
            self.degrees.impose(parts.inverse_df, given.get("df"))
        if not given:
            return
        if "common_loadings" not in given:
            raise ValueError(
                "With loadings='common', start from labels_init or an earlier such fit."
            )
        parts.weights[:] = given["weights"]
        parts.uniquenesses[:] = given["uniquenesses"][0] / scale**2
        parts.loadings[0] = given["common_loadings"] / scale[:, None]
        means[:], covariances[:] = given["factor_means"], given["factor_covariances"]

    def attributes(self, family: Any, parameters: Floats) -> dict[str, Any]:
        (parts, means, covariances), scale = self._parts(parameters), self.units.scale
        precisions = np.empty(parts.uniquenesses.shape)
        family.floored_precisions(parameters, precisions)
        # In the basis where A' D^-1 A = I, with the axes in order of the factors' overall variance.
        loadings = parts.loadings[0]
        basis = np.linalg.cholesky(np.einsum("ja,jb->ab", loadings * precisions.T, loadings)).T
        overall = np.einsum(
            "k,kab->ab", parts.weights, covariances + means[:, :, None] * means[:, None]
        )
        basis = np.linalg.eigh(basis @ overall @ basis.T)[1][:, ::-1].T @ basis
        loadings = np.einsum("ja,ab->jb", loadings, np.linalg.inv(basis))
        means, covariances = means @ basis.T, basis @ covariances @ basis.T
        variances, axes = np.linalg.eigh(covariances)
        each = np.einsum("ja,kab->kjb", loadings, axes * np.sqrt(variances.clip(0))[:, None])
        common = loadings * scale[:, None]
        return {
            "weights_": parts.weights.copy(),
            "means_": np.einsum("ka,ja->kj", means, common) + self.units.centre,
            "loadings_": canonical(each, precisions) * scale[:, None],
            "uniquenesses_": np.tile(scale**2 / precisions, (len(means), 1)),
            "common_loadings_": common,
            "factor_means_": means,
            "factor_covariances_": covariances,
            "_shares_uniqueness": True,
            **self._df_attributes(parts.inverse_df),
        }


def expected_common_factors(model: Any, table: Table) -> Floats:
    """Given the projection w, a component's factors have mean w - (Omega + I)^-1 (w - xi)."""
    means, covariances = model.factor_means_, model.factor_covariances_
    weighted = np.ascontiguousarray((model.common_loadings_ / model.uniquenesses_[0][:, None]).T)
    projections = LinearRule(model.means_[0], weighted, means[0]).scores(table, model.n_threads)
    shrinkers = np.linalg.inv(covariances + np.eye(means.shape[1]))
    pulls = (projections - means[:, None]) @ shrinkers
    return projections - np.einsum("nk,knq->nq", model.predict_proba(table.values), pulls)
