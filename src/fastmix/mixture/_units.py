"""The standardised units in which mixtures are fitted, and the variance floors in those units."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from fastmix._core.finite import non_finite_error
from fastmix._core.table import Table
from fastmix._core.threads import spread
from fastmix._core.typing import Floats, Indices, Mask
from fastmix._kernels.family import Assignment
from fastmix._kernels.gaussian import GaussianFamily, Structure
from fastmix._kernels.samples import Samples
from fastmix.mixture._blocks import samples_of

# Rows of the floors array.
ABSOLUTE, RELATIVE, EXEMPT, RIDGE = range(4)

# Shares of a feature's total variance.
_LEAST_VARIANCE = 1e-20
_DUPLICATE = 1e-12  # what regression on the earlier features leaves of one that repeats them

_CONSTANT_SPREAD = 1e-6  # the standard deviation reported for a constant, relative to its size


@dataclass
class Units:
    """Fits see (X - centre) / scale, so neither starts nor floors depend on the units of X."""

    values: Any  # an array or a Store
    weights: Floats | None
    centre: Floats
    scale: Floats
    multiplier: Floats  # 1 / scale, and 0 for a constant
    floors: Floats  # (4, p)

    def __post_init__(self) -> None:
        self.samples = samples_of(self.values, self.centre, self.multiplier, self.weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return Units, tuple(getattr(self, field.name) for field in fields(self))

    def on_rows(self, rows: Indices) -> "Units":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, values=self.values[rows], weights=weights)

    def draw_rows(self, size: int, rng: "np.random.Generator") -> Indices:
        """Up to `size` of the samples that have weight, in order."""
        pool = None if self.weights is None else self.weights.nonzero()[0]
        n = len(self.values) if pool is None else len(pool)
        rows = np.arange(n) if n <= size else np.sort(rng.choice(n, size, replace=False))
        return rows if pool is None else pool[rows]

    def standardised(self, rows: Indices | slice) -> Floats:
        return (self.values[rows] - self.centre) * self.multiplier

    @property
    def redundant(self) -> Mask:
        """Features that say nothing about the components: constants, and known duplicates."""
        return np.greater(self.floors[EXEMPT], 0)


def _moments(samples: Samples, about: Floats, structure: Structure, n_workers: int) -> Floats:
    """The parameter vector of one normal component: 1, the mean, the (co)variances."""
    family = GaussianFamily(
        samples, 1, structure, False, np.zeros((4, len(about))), n_workers, spread
    )
    family.assign_by(Assignment.NEAREST)
    start, updated = np.zeros((2, family.n_parameters))
    start[1 : 1 + len(about)] = about
    family.update(start, updated)
    return updated


def measure_units(
    table: Table, weights: Floats | None, ridge: float, isotropic: bool, n_workers: int
) -> Units:
    """`isotropic` gives all features one scale, as a spherical model needs."""
    p = table.values.shape[1]
    # Moments about a real sample make the variance of a constant exactly zero.
    anchor = table.values[0 if weights is None else weights.argmax()].astype(np.float64)
    moments = _moments(
        samples_of(table.values, weights=weights), anchor, Structure.DIAGONAL, n_workers
    )
    centre, variance = moments[1 : 1 + p], moments[1 + p :]
    if not np.isfinite(moments).all():
        raise non_finite_error(table)
    if isotropic:
        variance[:] = variance.mean()
    floors = np.zeros((4, p))
    floors[ABSOLUTE] = _LEAST_VARIANCE
    scale = np.sqrt(np.abs(variance))
    if variance.min() > 1e-280:
        multiplier = 1 / scale
    else:
        constant = variance <= 1e-280
        if (centre != anchor)[constant].any():
            raise non_finite_error(table)
        size = np.abs(centre).clip(1e-100, 1e100) + (centre == 0)
        spread_given = ridge**0.5 or _CONSTANT_SPREAD * (size.max() if isotropic else size)
        scale = np.where(constant, spread_given, scale)
        multiplier = ~constant / scale
        floors[ABSOLUTE, constant] = 1
        floors[EXEMPT, constant] = 1
    if ridge:
        floors[RIDGE] = ridge / scale**2
    return Units(table.values, weights, centre, scale, multiplier, floors)


def _holds_locally(units: Units, relations: Floats, rank: int) -> Mask:
    """Which linear relations among the features are real, column by column.

    Far-apart clusters mimic one, but pairs within a cluster break it. So do too few samples.
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(units.standardised(units.draw_rows(max(2000, 4 * rank), rng)))
    if len(np.unique(rows, axis=0)) <= rank + 1:
        return np.zeros(relations.shape[1], bool)
    steps, relations = rows[1:] - rows[:-1], relations / np.abs(relations).max(axis=0)
    sizes = np.abs(steps) @ (np.abs(relations) + 1e-11)
    return np.mean(np.abs(steps @ relations) > 1e-3 * sizes, axis=0) < 0.01


def set_conditional_floors(units: Units, n_workers: int) -> None:
    """Floors for full covariances, where a feature's variance is conditional on those before it.

    A feature that repeats earlier ones gets the same small variance in every component, so that
    it neither moves the fit nor counts as a collapse.
    """
    floors, p = units.floors, len(units.centre)
    moments = _moments(units.samples, np.zeros(p), Structure.FULL, n_workers)
    probe = np.full((4, p), _DUPLICATE)
    family = GaussianFamily(units.samples, 1, Structure.FULL, False, probe, 1, spread)
    factors = np.empty((2, p * p))
    family.factorisations(moments, factors)
    left = factors[0, :: p + 1] ** 2
    # Rounding leaves a singular covariance about 1e-16 of its diagonal, times its condition.
    floors[RELATIVE] = (1e-3 * left).clip(1e-14, 1e-10)
    duplicate = (left < 1.01 * _DUPLICATE) & ~units.redundant
    if duplicate.any() and not floors[RIDGE].any():
        rank = int(np.sum(~duplicate & ~units.redundant))
        duplicate[duplicate] = _holds_locally(units, factors[1].reshape(p, p)[:, duplicate], rank)
        floors[ABSOLUTE, duplicate] = np.maximum(floors[ABSOLUTE, duplicate], _DUPLICATE)
        floors[EXEMPT, duplicate] = 1
