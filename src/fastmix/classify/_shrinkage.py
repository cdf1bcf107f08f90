"""The arithmetic of nearest shrunken centroids, for a whole fit or for one fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastmix._core.linear_rule import LinearRule
from fastmix._core.moments import Groups, group_moments
from fastmix._core.per_sample import Labels
from fastmix._core.table import Table, non_finite_error
from fastmix._core.typing import Array, Floats, Indices
from fastmix._kernels.centroids import path_products
from fastmix._kernels.matrix import Matrix


def median(values: Floats) -> float:
    """`values` is reordered. One partition is several times quicker than np.median's three."""
    half = len(values) // 2
    values.partition(half)
    return float(values[half] if len(values) % 2 else (values[:half].max() + values[half]) / 2)


@dataclass(frozen=True)
class Centroids:
    """Class centroids before shrinkage."""

    mean: Floats  # (p,)
    spread: Floats  # (p,), s + s0
    s0: float
    offsets: Floats  # (classes, p), d
    errors: Floats  # (classes,), m
    priors: Floats  # (classes,)

    def shrunken(self, threshold: float) -> Floats:
        return self.offsets - self.offsets.clip(-threshold, threshold)

    def _intercepts(self, norms: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.priors) - self.errors**2 * norms / 2

    def rule(self, shrunken: Floats) -> LinearRule:
        norms = np.einsum("kj,kj->k", shrunken, shrunken)
        coefficients = shrunken * self.errors[:, None]
        coefficients /= self.spread
        return LinearRule(self.mean, coefficients, self._intercepts(norms))

    def path_scores(self, values: Array, rows: Indices, thresholds: Floats) -> Floats:
        """Scores of these rows, shaped (thresholds, classes, rows)."""
        scores = np.empty((len(thresholds), len(self.priors), len(rows)))
        norms = np.empty(scores.shape[:2])
        path_products(
            Matrix(values), rows, self.mean, self.spread, self.offsets, thresholds, scores, norms
        )
        scores *= self.errors[:, None]
        scores += self._intercepts(norms)[:, :, None]
        return scores


class ClassMoments:
    """Class means and pooled variances of several training sets, from one pass over X."""

    def __init__(
        self, table: Table, labels: Labels, training_sets: Sequence[Indices], n_threads: int | None
    ) -> None:
        n_classes = len(labels.classes)
        parts = []
        for rows in training_sets:
            by_class = Groups.by_code(labels.codes[rows], n_classes)
            parts.append(by_class._replace(members=rows[by_class.members]))
        groups = Groups.joined(parts) if len(parts) > 1 else parts[0]
        self._moments = group_moments(table.values, groups, n_threads, pooled=n_classes)
        if self._moments.has_missing or self._moments.has_infinite:
            raise non_finite_error(table)
        self._sizes = groups.sizes.reshape(-1, n_classes)

    def take_centroids(self, which: int, priors: Floats | None) -> Centroids:
        """One training set's centroids. They take over its memory, so ask only once."""
        moments, sizes = self._moments, self._sizes[which]
        present, n_samples = sizes > 0, sizes.sum()
        shares = sizes / n_samples
        offsets = moments.mean[which * len(sizes) : (which + 1) * len(sizes)]
        offsets[~present] = offsets[present.argmax()]
        # About one class, so that equal class means give offsets of exactly zero.
        mean = offsets[0].copy()
        offsets -= mean
        shift = np.einsum("k,kj->j", shares, offsets)
        offsets -= shift
        mean += shift
        mean *= moments.unit
        mean += moments.origin

        spread = moments.squares[which]
        spread /= max(n_samples - np.count_nonzero(present), 1)
        np.sqrt(spread, out=spread)
        spread *= moments.unit
        typical = spread[spread > 0]
        if len(typical) == 0:  # nothing varies within a class, so the centroids set the scale
            typical = np.abs(offsets * moments.unit)[offsets != 0]
        s0 = median(typical) if len(typical) else 1.0
        spread += s0

        errors = np.sqrt(np.where(present, 1 / np.maximum(sizes, 1) - 1 / n_samples, 0))
        offsets *= moments.unit / spread
        offsets *= np.divide(1, errors, out=np.zeros_like(errors), where=errors > 0)[:, None]
        return Centroids(
            mean, spread, s0, offsets, errors, shares if priors is None else priors * present
        )
