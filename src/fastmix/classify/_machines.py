"""One support vector machine for each pair of classes."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from fastmix._core.exceptions import ConvergenceWarning, warn
from fastmix._core.options import check_number
from fastmix._core.per_sample import Labels
from fastmix._core.threads import checkpoint
from fastmix._core.typing import Array, Floats, Indices
from fastmix._kernels.dual import solve
from fastmix.classify._gram import Kernel

LARGEST_GRAM = 1500  # samples; more are solved a working set at a time
_WORKING_SET = 768
_MOST_CALLS = 600  # of the solver, each about a tenth of a second
_MOST_ROUNDS = 20  # of working sets, for each sample


def sample_costs(estimator: Any, labels: Labels, counts: Floats) -> Floats:
    """C times each sample's class weight and `counts`, which is 0 for a sample left out."""
    if check_number("C", estimator.C) == 0:
        raise ValueError("C must be positive; got 0.")
    asked, sizes = estimator.class_weight, np.bincount(labels.codes, counts, len(labels.classes))
    factors = np.ones(len(sizes))
    if isinstance(asked, dict):
        for label, weight in asked.items():
            factors[labels.position(label, "class_weight")] = check_number("class_weight", weight)
    elif isinstance(asked, str) and asked == "balanced":
        factors = sizes.sum() / np.count_nonzero(sizes) / np.where(sizes, sizes, 1)
    elif asked is not None:
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {asked!r}.")
    if np.count_nonzero(sizes * factors) < 2:
        raise ValueError("Only one class has any weight; two or more are needed.")
    return estimator.C * factors[labels.codes] * counts


class Pair(NamedTuple):
    rows: Indices
    limits: Floats  # y, which is 1 for the first class, and the bounds on beta


class Machines:
    """`betas` persists, so each solution warm-starts the next."""

    def __init__(self, labels: Labels, costs: Floats, tolerance: float) -> None:
        self._tolerance, self.converged = max(tolerance, 1e-14), True
        self.n_classes, self._pairs = len(labels.classes), []
        present = np.bincount(labels.codes, costs, self.n_classes) > 0
        self.classes = np.array([*combinations(range(self.n_classes), 2)])
        self.betas = np.zeros((len(self.classes), len(costs)))
        # A class without samples loses to every other.
        self.intercepts = np.where(present[self.classes[:, 0]], 1e3, -1e3)
        for number, (first, second) in enumerate(self.classes):
            if present[first] and present[second]:
                rows = np.flatnonzero(
                    ((labels.codes == first) | (labels.codes == second)) & (costs > 0)
                )
                y = np.where(labels.codes[rows] == first, 1.0, -1.0)
                limits = np.array(
                    [y, np.minimum(y * costs[rows], 0), np.maximum(y * costs[rows], 0)]
                )
                self._pairs.append((number, Pair(rows, limits)))

    def solve(self, gram: Floats) -> None:
        for number, pair in self._pairs:
            for _ in range(_MOST_CALLS):
                self.intercepts[number], converged = solve(
                    gram, *pair, self.betas[number], self._tolerance
                )
                if converged:
                    break
                checkpoint()
            self.converged &= converged

    def solve_in_parts(self, values: Array, centre: Floats, kernel: Kernel) -> None:
        """For many samples: no more than a working set's Gram matrix is ever held."""
        for number, (rows, limits) in self._pairs:
            samples = values if len(rows) == len(values) else values[rows]
            beta = self.betas[number, rows]
            self.intercepts[number] = self._decompose(samples, centre, kernel, limits, beta)
            self.betas[number, rows] = beta

    def _decompose(
        self, samples: Array, centre: Floats, kernel: Kernel, limits: Floats, beta: Floats
    ) -> float:
        y, lower, upper = limits
        gradient, working, half = y.copy(), np.empty(0, np.intp), min(_WORKING_SET, len(y) - 1) // 4
        if beta.any():
            gradient -= kernel.expansion(
                samples, centre, samples[beta != 0] - centre, beta[None, beta != 0]
            )[:, 0]
        noise = 0.0
        for _ in range(max(1000, _MOST_ROUNDS * len(y) // _WORKING_SET)):
            rising = np.where(beta < upper, gradient, -np.inf)
            falling = np.where(beta > lower, gradient, np.inf)
            top, bottom = rising.max(), falling.min()
            is_free = (beta < upper) & (beta > lower)
            if top - bottom < self._tolerance + noise:
                break
            # The worst offenders on each side, and free variables, the latest first.
            offenders = np.union1d(
                np.argpartition(-rising, half)[:half], np.argpartition(falling, half)[:half]
            )
            free = np.flatnonzero(is_free)
            if len(free) > 2 * half:
                free = free[np.argsort(~np.isin(free, working), kind="stable")[: 2 * half]]
            fresh = np.setdiff1d(offenders, free)
            working = np.concatenate([fresh, free])
            block, before = samples[working] - centre, beta[working]
            gram, after = kernel.between(block, block), before.copy()
            local = np.array([gradient[working] + gram @ before, lower[working], upper[working]])
            solve(
                gram,
                np.arange(len(working)),
                local,
                after,
                max(self._tolerance / 2, (top - bottom) / 100),
            )
            moved = after != before
            beta[working], working = after, fresh
            noise = 1e-15 * np.abs(beta).sum() * gram.diagonal().max()
            if moved.any():
                gradient -= kernel.expansion(
                    samples, centre, block[moved], (after - before)[None, moved]
                )[:, 0]
        else:
            self.converged = False
        return float(gradient[is_free].mean() if is_free.any() else (top + bottom) / 2)

    def report(self) -> None:
        if not self.converged:
            warn(
                "The support vector solver did not converge. Lower C or rescale X.",
                ConvergenceWarning,
            )


def class_scores(margins: Floats, n_classes: int) -> Floats:
    """From (samples, pairs) margins: each class's votes, and its margins to break ties."""
    if n_classes == 2:
        return np.hstack([margins, -margins])
    first, second = (np.eye(n_classes)[side] for side in np.triu_indices(n_classes, 1))
    wins, totals = margins >= 0, margins @ (first - second)
    return wins @ first + ~wins @ second + totals / (3 * (np.abs(totals) + 1))
