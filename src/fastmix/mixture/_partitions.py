"""Hard partitions of the samples, from which EM starts."""

import math
from typing import NamedTuple

import numpy as np

from fastmix._core.em import climb
from fastmix._core.threads import checkpoint, spread
from fastmix._core.typing import Codes, Floats
from fastmix._kernels.ascent import Ascent
from fastmix._kernels.family import Assignment
from fastmix._kernels.gaussian import GaussianFamily, Structure
from fastmix._kernels.seeding import add_centre
from fastmix.mixture._units import Units

METHODS = ("kmeans", "k-means++", "random", "random_from_data")

_KMEANS_STEPS = 100
_KMEANS_GAIN = 1e-4  # for each sample, in standardised squared distance


class Partition(NamedTuple):
    labels: Codes
    centres: Floats  # (g, p), close to the means of the parts


class Partitioner:
    """k-means is the hard form of the tied spherical mixture, and runs on its kernel."""

    def __init__(self, units: Units, n_components: int, n_workers: int) -> None:
        self._samples, self._shape = units.samples, (n_components, units.samples.n_features)
        self._family = GaussianFamily(
            units.samples, n_components, Structure.SPHERICAL, True, units.floors, n_workers, spread
        )

    def _parameters(self, centres: Floats) -> Floats:
        parameters = np.ones(self._family.n_parameters)
        self._centres(parameters)[:] = centres
        return parameters

    def _centres(self, parameters: Floats) -> Floats:
        return parameters[self._shape[0] : -1].reshape(self._shape)

    def _step(self, centres: Floats, assignment: Assignment, labels: Codes) -> Partition:
        updated = np.empty(self._family.n_parameters)
        self._family.assign_by(assignment, labels)
        self._family.update(self._parameters(centres), updated)
        return Partition(labels, self._centres(updated))

    def from_labels(self, labels: Codes) -> Partition:
        return self._step(np.zeros(self._shape), Assignment.GIVEN, labels)

    def from_centres(self, centres: Floats) -> Partition:
        return self._step(centres, Assignment.NEAREST, np.empty(self._samples.n_samples, np.int32))

    def seeds(self, rng: "np.random.Generator", by_distance: bool = True) -> Floats:
        """Distinct samples, drawn by k-means++ or else by weight alone."""
        g = self._shape[0]
        centres, nearest = np.empty(self._shape), np.ones(self._samples.n_samples)
        draws = rng.random((g, 2 + int(math.log(g)) if by_distance else 1))
        potential = self._samples.total_weight
        for k in range(g):
            if potential == 0:
                raise ValueError(
                    f"n_components={g} is more than the {k} distinct sample(s) of X. Lower it."
                )
            targets = draws[k, : None if k else 1] * potential
            potential = add_centre(self._samples, nearest, targets, k == 0, by_distance, centres[k])
            checkpoint()
        return centres

    def kmeans(self, centres: Floats) -> Partition:
        self._family.assign_by(Assignment.NEAREST)
        parameters = self._parameters(centres)
        least_gain = _KMEANS_GAIN * self._samples.total_weight
        ascent = Ascent(self._family, parameters, False, least_gain, 0)
        climb(ascent, _KMEANS_STEPS)
        ascent.write(parameters)
        return self.from_centres(self._centres(parameters))

    def draw(self, method: str, rng: "np.random.Generator") -> Partition:
        if method == "random":
            self.seeds(rng, by_distance=False)  # refuses more components than distinct samples
            dealt = np.arange(self._samples.n_samples, dtype=np.int32) % self._shape[0]
            return self.from_labels(rng.permutation(dealt))
        centres = self.seeds(rng, by_distance=method != "random_from_data")
        return self.kmeans(centres) if method == "kmeans" else self.from_centres(centres)
