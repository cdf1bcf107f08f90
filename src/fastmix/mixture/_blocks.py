"""Samples that are in a store: each pass visits the blocks, and adds up what they give."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastmix._core.store import SAMPLES, Store, slices
from fastmix._core.threads import map_tasks, spread
from fastmix._core.typing import Array, Codes, Floats, Indices
from fastmix._kernels.family import Assignment, Family
from fastmix._kernels.gaussian import GaussianFamily, Structure
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.samples import Samples
from fastmix._kernels.seeding import Nearest
from fastmix._kernels.tails import Tails

LONGEST = 2**21  # samples; more are taken in blocks, so that starts hold nothing for each sample
_PIECE = 2**14  # samples that stay in cache while several centres are measured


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


@dataclass
class _Question:
    """What a block's `Nearest` would answer, once it has been given the centres so far."""

    scaling: _Scaling
    by_distance: bool
    centres: Floats
    n_workers: int

    def _nearest(self, block: Array, weights: Floats | None) -> Nearest:
        nearest = Nearest(self.scaling.samples(block, weights), self.by_distance)
        nearest.potentials(self.centres, adds=True)
        return nearest

    def potentials(self, candidates: Floats, block: Array, weights: Floats | None) -> Floats:
        """Shaped (pieces, candidates)."""

        def of_piece(rows: slice) -> Floats:
            own = None if weights is None else weights[rows]
            return self._nearest(block[rows], own).potentials(candidates)

        return np.array(map_tasks(of_piece, slices(0, len(block), _PIECE), self.n_workers))

    def draw(
        self, block: Array, weights: Floats | None, firsts: Indices, targets: Floats
    ) -> Floats:
        pieces = (slice(first, first + _PIECE) for first in firsts)
        return np.vstack(
            [
                self._nearest(block[rows], None if weights is None else weights[rows]).draw(target)
                for rows, target in zip(pieces, targets[:, None], strict=True)
            ]
        )


class NearestInBlocks:
    """The kernel's `Nearest`, but keeping only the centres and the potential of each piece."""

    def __init__(self, blocks: Blocks, by_distance: bool, n_workers: int) -> None:
        self._blocks, (n, p) = blocks, blocks.store.shape
        self._question = _Question(blocks.scaling, by_distance, np.empty((0, p)), n_workers)
        parts = blocks.store.parts(SAMPLES)
        self._firsts = np.concatenate([np.arange(part.start, part.stop, _PIECE) for part in parts])
        self._potentials: Floats = np.diff(self._firsts, append=n).astype(np.float64)
        if blocks.weights is not None:
            self._potentials = np.add.reduceat(blocks.weights, self._firsts)

    def _draw(self, targets: Floats) -> Floats:
        ends, order = self._potentials.cumsum(), targets.argsort()
        homes = ends.searchsorted(targets[order], "right").clip(
            max=self._potentials.nonzero()[0][-1]
        )
        firsts, within = self._firsts[homes], targets[order] - (ends - self._potentials)[homes]

        def own(part: slice) -> tuple[Any, ...] | None:
            here = (part.start <= firsts) & (firsts < part.stop)
            return (
                (self._blocks.weights_of(part), firsts[here] - part.start, within[here])
                if here.any()
                else None
            )

        drawn = [rows for _, rows in self._blocks.store.map(SAMPLES, self._question.draw, own)]
        return np.vstack(drawn)[order.argsort()]

    def add_best(self, shares: Floats, k: int, centres: Floats) -> float:
        candidates = self._draw(shares[k, : None if k else 1] * self._potentials.sum())
        blocks, question = self._blocks, self._question
        answers = blocks.store.map(
            SAMPLES,
            partial(question.potentials, candidates),
            lambda part: (blocks.weights_of(part),),
        )
        potentials = np.vstack([answer for _, answer in answers])
        best = int(potentials.sum(axis=0).argmin())
        centres[k] = candidates[best]
        question.centres = centres[: k + 1].copy()
        self._potentials = potentials[:, best]
        return float(self._potentials.sum())


def nearest_for(samples: Samples, by_distance: bool, n_workers: int) -> Nearest | NearestInBlocks:
    if isinstance(samples.elsewhere, Blocks):
        return NearestInBlocks(samples.elsewhere, by_distance, n_workers)
    return Nearest(samples, by_distance)
