"""Samples that are in a store: each pass visits the blocks, and adds up what they give."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmix._core.store import SAMPLES, Store
from fastmix._core.threads import spread
from fastmix._core.typing import Array, Codes, Floats
from fastmix._kernels.family import Assignment, Family
from fastmix._kernels.gaussian import GaussianFamily, Structure
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.samples import Samples
from fastmix._kernels.seeding import Nearest
from fastmix._kernels.tails import Tails

LONGEST = 2**21  # samples; more are taken in blocks, so that starts hold nothing for each sample


class NearestOf(NamedTuple):
    """Stands for the labels of the nearest centres, which each block works out for itself."""

    centres: Floats

    def labels(self, samples: Samples, n_workers: int = 1) -> tuple[Codes, float]:
        """With the inertia."""
        g, labels = len(self.centres), np.empty(samples.n_samples, np.int32)
        family = GaussianFamily(samples, g, Structure.SPHERICAL, True, None, n_workers, spread)
        family.assign_by(Assignment.NEAREST)
        total = family.score(np.ones(g), self.centres, np.ones(1), None, None, None, labels)
        return labels, -2 * total


class _Scaling(NamedTuple):
    centre: Floats | None
    multiplier: Floats | None

    def samples(self, block: Array, weights: Floats | None) -> Samples:
        return Samples(Matrix(block), self.centre, self.multiplier, weights)


@dataclass
class _Sweep:
    """All that a block needs in order to repeat the leader's step so far."""

    kind: Any
    arguments: tuple[Any, ...]
    settings: dict[str, Any]
    assignment: int
    scaling: _Scaling
    total_weight: float
    parameters: Floats
    updates: bool
    earlier: list[Floats]

    def __call__(self, block: Array, weights: Floats | None, labels: Any) -> Floats:
        samples = self.scaling.samples(block, weights)
        if isinstance(labels, NearestOf):
            labels = labels.labels(samples)[0]
        samples.is_part, samples.total_weight = True, self.total_weight
        arguments = (copy.copy(a) if isinstance(a, Tails) else a for a in self.arguments)
        family: Family = self.kind(samples, *arguments)
        for name, value in self.settings.items():
            setattr(family, name, value)
        family.assign_by(Assignment(self.assignment), None if labels is None else labels.copy())
        return family.contribute(self.parameters, self.updates, self.earlier)


@dataclass
class Blocks:
    """The `elsewhere` of the leader's samples."""

    store: Store
    scaling: _Scaling
    weights: Floats | None
    total_weight: float

    def weights_of(self, part: slice) -> Floats | None:
        return None if self.weights is None else self.weights[part]

    def __call__(
        self, family: Family, parameters: Floats, updates: bool, earlier: list[Floats]
    ) -> Floats:
        labels = family.held_labels
        recipe = type(family), family.arguments, family.settings(), int(family.assignment)
        sums = self.store.map(
            SAMPLES,
            _Sweep(*recipe, self.scaling, self.total_weight, parameters, updates, earlier),
            lambda part: (
                self.weights_of(part),
                labels[part] if type(labels) is np.ndarray else labels,
            ),
        )
        return sum((piece for _, piece in sums), np.zeros(1))


def samples_of(
    values: Array | Store,
    centre: Floats | None = None,
    multiplier: Floats | None = None,
    weights: Floats | None = None,
) -> Samples:
    if not isinstance(values, Store):
        return Samples(Matrix(values), centre, multiplier, weights)
    samples = Samples(Matrix(np.broadcast_to(0.0, values.shape)), centre, multiplier, weights)
    samples.elsewhere = Blocks(values, _Scaling(centre, multiplier), weights, samples.total_weight)
    return samples


def _ask_block(
    question: str,
    scaling: _Scaling,
    by_distance: bool,
    centres: Floats,
    block: Array,
    weights: Floats | None,
    argument: Floats,
) -> Floats:
    nearest = Nearest(scaling.samples(block, weights), by_distance)
    nearest.potentials(centres, adds=True)
    return getattr(nearest, question)(argument)


class NearestInBlocks:
    """The kernel's `Nearest`, but keeping only the centres and each block's potential."""

    def __init__(self, blocks: Blocks, by_distance: bool) -> None:
        self._blocks, self._by_distance = blocks, by_distance
        self._centres, self._parts = (
            np.empty((0, blocks.store.shape[1])),
            blocks.store.parts(SAMPLES),
        )
        weights = blocks.weights
        self._potentials = np.array(
            [p.stop - p.start if weights is None else weights[p].sum() for p in self._parts], float
        )

    def _ask(self, question: str, arguments: dict[int, Floats]) -> list[Floats]:
        """`arguments` is for the blocks to be asked, by their first row."""
        blocks = self._blocks
        answers = blocks.store.map(
            SAMPLES,
            partial(_ask_block, question, blocks.scaling, self._by_distance, self._centres),
            lambda p: (blocks.weights_of(p), arguments[p.start]) if p.start in arguments else None,
        )
        return [answer for _, answer in answers]

    def draw(self, targets: Floats) -> Floats:
        ends = self._potentials.cumsum()
        homes = ends.searchsorted(targets, "right").clip(max=self._potentials.nonzero()[0][-1])
        within = targets - (ends - self._potentials)[homes]
        drawn = np.empty((len(targets), self._centres.shape[1]))
        drawn[homes.argsort(kind="stable")] = np.vstack(
            self._ask("draw", {self._parts[home].start: within[homes == home] for home in homes})
        )
        return drawn

    def add_best(self, candidates: Floats) -> tuple[int, float]:
        potentials = np.array(self._ask("potentials", {p.start: candidates for p in self._parts}))
        best = int(potentials.sum(axis=0).argmin())
        self._centres = np.vstack([self._centres, candidates[best]])
        self._potentials = potentials[:, best]
        return best, float(self._potentials.sum())


def nearest_for(samples: Samples, by_distance: bool) -> Nearest | NearestInBlocks:
    if isinstance(samples.elsewhere, Blocks):
        return NearestInBlocks(samples.elsewhere, by_distance)
    return Nearest(samples, by_distance)
