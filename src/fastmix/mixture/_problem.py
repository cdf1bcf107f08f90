"""What a family of components supplies to the estimators."""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np

from fastmix._core.threads import checkpoint
from fastmix._core.typing import Floats, Indices
from fastmix._kernels.family import Assignment, Family
from fastmix._kernels.tails import Tails
from fastmix.mixture._degrees import Degrees
from fastmix.mixture._partitions import Partition, Partitioner
from fastmix.mixture._units import Units


class Problem(ABC):
    """One family on one data set, in standardised units. A new family implements this."""

    units: Units
    n_components: int
    degrees: Degrees | None = None

    @abstractmethod
    def family(self, n_workers: int) -> Family:
        """A kernel object for one thread to drive."""

    @abstractmethod
    def start(self, family: Any, partition: Partition) -> Floats:
        """A parameter vector that fits each part."""

    @abstractmethod
    def impose(self, parameters: Floats, given: dict[str, Floats]) -> None:
        """Overwrite parts of a parameter vector with initial values in the units of X."""

    @abstractmethod
    def attributes(self, family: Any, parameters: Floats) -> dict[str, Any]:
        """The fitted attributes, in the units of X."""

    def partitioner(self, n_workers: int) -> Partitioner:
        return Partitioner(
            self.units, self.n_components, n_workers, robust=self.degrees is not None
        )

    def log_jacobian(self) -> float:
        """What standardising adds to the log-likelihood."""
        return self.units.samples.total_weight * float(np.log(self.units.scale).sum())

    def on_rows(self, rows: Indices) -> Self:
        smaller = copy.copy(self)
        smaller.units = self.units.on_rows(rows)
        return smaller

    def _first_inverse_df(self) -> float:
        return 1 / self.degrees.initial if self.degrees else 0.0

    def _tails(self) -> Tails | None:
        if self.degrees is None:
            return None
        return self.degrees.tails(self.n_components, int(np.sum(~self.units.redundant)))

    @staticmethod
    def _fit_parts(family: Family, partition: Partition, current: Floats, n_steps: int) -> Floats:
        """Steps in which each sample stays in its part."""
        updated = np.zeros(len(current))
        family.assign_by(Assignment.GIVEN, partition.labels)
        for _ in range(n_steps):
            family.update(current, updated)
            current, updated = updated, current
            checkpoint()
        family.assign_by(Assignment.POSTERIOR)
        return current
