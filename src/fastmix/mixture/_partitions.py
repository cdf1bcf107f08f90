"""Hard partitions of the samples, from which EM starts."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastmix._core.em import climb
from fastmix._core.exceptions import ImpossibleModelError
from fastmix._core.merge_tree import cut_tree, merge_tree
from fastmix._core.principal_axes import principal_scores
from fastmix._core.threads import checkpoint, spread
from fastmix._core.typing import Codes, Floats
from fastmix._kernels.ascent import Ascent
from fastmix._kernels.family import Assignment
from fastmix._kernels.gaussian import GaussianFamily, Structure
from fastmix.mixture._blocks import NearestOf, nearest_for
from fastmix.mixture._units import Units

METHODS = ("kmeans", "k-means++", "random", "random_from_data", "ward", "pca", "quantiles")

_WARD_SAMPLES = 100
_KMEANS_STEPS = 100
_KMEANS_GAIN = 1e-4  # for each sample, in standardised squared distance


class Partition(NamedTuple):
    labels: Codes | NearestOf
    centres: Floats  # (g, p), close to the means of the parts


class Partitioner:
    """k-means is the hard form of the tied spherical mixture, and runs on its kernel."""

    def __init__(
        self, units: Units, n_components: int, n_workers: int, robust: bool = False
    ) -> None:
        self._units, self._has_enough, self._robust = units, False, robust
        self._n_workers = n_workers
        self._sketched: tuple[Floats, Floats] | None = None
        self._samples, self._shape = units.samples, (n_components, units.samples.n_features)
        self._family = GaussianFamily(
            units.samples, n_components, Structure.SPHERICAL, True, units.floors, n_workers, spread
        )
        self._ones = np.ones(self._family.n_parameters)

    def _parameters(self, centres: Floats) -> Floats:
        parameters = self._ones.copy()
        self._centres(parameters)[:] = centres
        return parameters

    def _centres(self, parameters: Floats) -> Floats:
        return parameters[self._shape[0] : -1].reshape(self._shape)

    def _step(self, centres: Floats, assignment: Assignment, labels: Codes | None) -> Partition:
        updated = np.empty(self._family.n_parameters)
        self._family.assign_by(assignment, labels)
        self._family.update(self._parameters(centres), updated)
        return Partition(
            NearestOf(centres.copy()) if labels is None else labels, self._centres(updated)
        )

    def from_labels(self, labels: Any) -> Partition:
        return self._step(np.zeros(self._shape), Assignment.GIVEN, labels)

    def from_centres(self, centres: Floats) -> Partition:
        samples = self._samples
        labels = np.empty(samples.n_samples, np.int32) if samples.elsewhere is None else None
        return self._step(centres, Assignment.NEAREST, labels)

    def from_means(self, means: Floats) -> Partition:
        """`means` is in the units of X."""
        return self.from_centres((means - self._units.centre) * self._units.multiplier)

    def seeds(self, rng: "np.random.Generator", by_distance: bool = True) -> Floats:
        """Distinct samples, drawn by k-means++ or else by weight alone."""
        g = self._shape[0]
        centres = np.empty(self._shape)
        nearest = nearest_for(self._samples, by_distance, self._n_workers)
        draws = rng.random((g, 2 + int(math.log(g)) if by_distance else 1))
        potential = self._samples.total_weight
        for k in range(g):
            if potential == 0:
                raise ImpossibleModelError(
                    f"{g} components or clusters are more than the {k} distinct sample(s) of X. "
                    "Ask for fewer."
                )
            potential = nearest.add_best(draws, k, centres)
            checkpoint()
        self._has_enough = True
        return centres

    def lloyd(self, centres: Floats, least_gain: float, n_steps: int) -> tuple[Floats, Ascent]:
        self._family.assign_by(Assignment.NEAREST)
        parameters = self._parameters(centres)
        ascent = Ascent(self._family, parameters, False, least_gain * self._samples.total_weight, 0)
        climb(ascent, n_steps)
        ascent.write(parameters)
        return self._centres(parameters), ascent

    def _sketch(self, rng: "np.random.Generator") -> tuple[Floats, Floats]:
        """A standardised subsample, and its coordinates on its principal axes, largest first."""
        if self._sketched is None:
            size = max(_WARD_SAMPLES, 10 * self._shape[0])
            rows = self._units.standardised(self._units.draw_rows(size, rng))
            centred = rows - rows.mean(axis=0)
            if self._robust:  # outliers may set neither the centres nor the scales
                trimmed = len(rows) // 10
                rows = rows.clip(*np.sort(rows, axis=0)[[trimmed, -1 - trimmed]])
                centred = (rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-12)
            self._sketched = rows, principal_scores(centred)
        return self._sketched

    def _from_sketch(self, method: str, rng: "np.random.Generator") -> Partition:
        """Ward's method on all axes or on the leading ones, or equal slices along the first."""
        g, (rows, scores) = self._shape[0], self._sketch(rng)
        if method == "quantiles":
            labels = scores[:, 0].argsort(kind="stable").argsort() * g // len(rows)
        else:
            labels = cut_tree(merge_tree(scores[:, : g if method == "pca" else None], "ward"), g)
        if len(rows) == self._samples.n_samples:
            return self.from_labels(labels.astype(np.int32))
        parts = (rows[labels == k] for k in range(g))
        return self.from_centres(
            np.array([np.mean(part if len(part) else rows, axis=0) for part in parts])
        )

    def draw(self, method: str, rng: "np.random.Generator") -> Partition:
        by_distance = method in ("kmeans", "k-means++")
        if by_distance or method == "random_from_data":
            centres = self.seeds(rng, by_distance)
            if method == "kmeans":
                centres = self.lloyd(centres, _KMEANS_GAIN, _KMEANS_STEPS)[0]
            return self.from_centres(centres)
        if not self._has_enough:
            self.seeds(rng, by_distance=False)
        if method != "random":
            return self._from_sketch(method, rng)
        dealt = np.arange(self._samples.n_samples, dtype=np.int32) % self._shape[0]
        return self.from_labels(rng.permutation(dealt))
