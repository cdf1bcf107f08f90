"""Fits f = pi0 f0 + (1 - pi0) f1 to one score for each gene.

Scores that the null can hardly produce must not bend f1, so they have a flat component of their
own, and those beyond its end are set aside as certainly non-null.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastmix._core.em import Run, Stopping, run_from
from fastmix._core.exceptions import ConvergenceWarning, warn
from fastmix._core.threads import spread, thread_count
from fastmix._core.typing import Floats, Indices
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.samples import Samples
from fastmix._kernels.two_groups import TwoGroupsFamily

# The chance that any null score reaches the flat component.
STRAY_CHANCE = 0.01
CERTAIN = 10.0  # the z at which it ends
OUTSIDE = -1e4  # the flat component's log density beyond its ends

_FEWEST_TESTS = 50
_STOPPING = Stopping(max_iter=20_000, least_step=None, accelerate=True)
_TIGHT = _STOPPING._replace(least_remaining=1e-5)


def can_estimate_pi0(n_tests: int, has_unremarkable: Any) -> bool:
    """Without some scores in the null's less extreme half, the likelihood would choose pi0 = 0."""
    if n_tests >= _FEWEST_TESTS and has_unremarkable:
        return True
    warn("There are too few tests, or too few large p-values, to estimate pi0. f1 is left out.")
    return False


def scattered(values: Floats, order: Indices, size: int) -> Floats:
    result = np.full(size, np.nan)
    result[order] = values
    return result


class Model(NamedTuple):
    """The null comes first in `bounds` and in each start."""

    bounds: Floats  # (h, 4): the least and greatest of each of a component's two parameters
    starts: list[Floats]  # each (h, 2)
    n_free: int


class Fit(NamedTuple):
    model: Model
    run: Run
    bic: float

    @property
    def weights(self) -> Floats:
        """The null, the non-null components, and then the flat one."""
        return self.run.parameters[: len(self.model.bounds) + 1]

    @property
    def components(self) -> Floats:
        return self.run.parameters[len(self.model.bounds) + 1 :].reshape(-1, 2)

    def fields(self, n_fitted: int, n_null: int, size: int, log_scale: float = 0) -> dict[str, Any]:
        """The shared fields of a result. Of the scores that were set aside, `n_null` are null."""
        counts = np.append(self.weights * n_fitted, size - n_fitted - n_null)
        counts[0] += n_null + (size == 0)
        shares = counts / counts.sum()
        return {
            "pi0": float(shares[0]),
            "weights": shares[1:-2],
            "_flat_share": float(shares[-2]),
            "_certain_share": float(shares[-1]),
            "log_likelihood": float(self.run.trace[-1] - n_fitted * log_scale),
            "bic": float(self.bic + 2 * n_fitted * log_scale),
            "converged": self.run.converged,
        }


class TwoGroups:
    """`columns` is (3, n), as the kernel's samples, sorted by `position`."""

    def __init__(
        self,
        columns: Floats,
        position: Floats,
        is_beta: bool,
        shares_variance: bool,
        n_threads: int | None,
    ) -> None:
        self._options, self._size = (is_beta, shares_variance), len(position)
        self._n_workers = thread_count(n_threads, 150.0 * self._size)
        self._samples = self._coarse = Samples(Matrix(columns.T))
        self._flat_share = np.count_nonzero(columns[2] > OUTSIDE) / max(self._size, 1)
        n_bins = max(256, 4 * math.isqrt(self._size))
        if self._size > 2 * n_bins:
            # Starts and models are compared on the means of narrow bins.
            edges = np.linspace(position[0], position[-1], n_bins, endpoint=False)
            flat_edges = np.flatnonzero(np.diff(columns[2] > OUTSIDE)) + 1
            firsts = np.union1d(position.searchsorted(edges), flat_edges)
            counts = np.diff(firsts, append=self._size).astype(np.float64)
            means = np.add.reduceat(columns, firsts, axis=1) / counts
            self._coarse = Samples(Matrix(means.T), weights=counts)

    def _family(self, samples: Samples, model: Model) -> TwoGroupsFamily:
        return TwoGroupsFamily(samples, model.bounds, *self._options, self._n_workers, spread)

    def _scored(self, model: Model, run: Run) -> Fit:
        return Fit(model, run, -2 * run.trace[-1] + model.n_free * math.log(max(self._size, 3)))

    def search(self, model: Model) -> Fit:
        """The best of the model's starts, on the bins."""
        n_others = len(model.bounds) - 1
        weights = np.array([0.8, *[0.2 / max(n_others, 1)] * n_others, self._flat_share / 2])
        starts = [np.append(weights / weights.sum(), start) for start in model.starts]
        if self._size == 0:
            return self._scored(model, Run(starts[0], np.zeros(1), True, False))
        family = self._family(self._coarse, model)
        runs = (run_from(family, start, _STOPPING) for start in starts)
        return self._scored(model, max(runs, key=lambda run: run.merit()))

    def finish(self, fit: Fit) -> tuple[Fit, Floats]:
        """Converge on the scores themselves. Also gives each one's posterior of the null."""
        posterior = np.empty((self._size, len(fit.weights)))
        if self._size:
            run = run_from(self._family(self._coarse, fit.model), fit.run.parameters, _TIGHT)
            family = self._family(self._samples, fit.model)
            if self._coarse is not self._samples:
                run = run_from(family, run.parameters, _STOPPING)
            fit = self._scored(fit.model, run)
            family.posterior_of(fit.run.parameters, posterior)
        if not fit.run.converged:
            warn("The fit of the two-group model did not converge.", ConvergenceWarning)
        return fit, posterior[:, 0]
