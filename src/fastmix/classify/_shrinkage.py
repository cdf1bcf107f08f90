"""The arithmetic of nearest shrunken centroids, for a whole fit or for one fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastmix._core.linear_rule import LinearRule
from fastmix._core.moments import Groups, group_moments
from fastmix._core.per_sample import Labels
from fastmix._core.store import FEATURES, Store
from fastmix._core.table import Table
from fastmix._core.typing import Array, Codes, Floats, Indices
from fastmix._kernels.centroids import path_products
from fastmix._kernels.matrix import Matrix

_HELD_SCORES = 2**20
_ADAPTIVE_TRIES, _ADAPTIVE_THRESHOLDS = 11, 30


def median(values: Floats) -> float:
    """`values` is reordered. One partition is several times quicker than np.median's three."""
    half = len(values) // 2
    values.partition(half)
    return float(values[half] if len(values) % 2 else (values[:half].max() + values[half]) / 2)


def _path_products(
    rows: Indices,
    thresholds: Floats,
    is_hard: bool,
    values: Array,
    mean: Floats,
    spread: Floats,
    offsets: Floats,
) -> tuple[Floats, Floats]:
    """Sums over the features, so those of several blocks add up."""
    products = np.empty((len(thresholds), len(offsets), len(rows)))
    norms = np.empty(products.shape[:2])
    path_products(Matrix(values), rows, mean, spread, offsets, thresholds, is_hard, products, norms)
    return products, norms


@dataclass(frozen=True)
class Centroids:
    """Class centroids before shrinkage."""

    mean: Floats  # (p,)
    spread: Floats  # (p,), s + s0
    s0: float
    offsets: Floats  # (classes, p), d
    errors: Floats  # (classes,), m
    priors: Floats  # (classes,)
    is_hard: bool = False
    scales: Floats | None = None  # theta, which `offsets` and `errors` include

    def rescaled(self, scales: Floats) -> "Centroids":
        return replace(
            self, offsets=self.offsets / scales[:, None], errors=self.errors * scales, scales=scales
        )

    def strengths(self) -> Floats:
        """The threshold at which each gene drops out."""
        return np.abs(self.offsets).max(axis=0)

    def shrunken(self, threshold: float) -> Floats:
        if self.is_hard:
            return np.where(np.abs(self.offsets) > threshold, self.offsets, 0)
        return self.offsets - self.offsets.clip(-threshold, threshold)

    def _intercepts(self, norms: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.priors) - self.errors**2 * norms / 2

    def rule(self, shrunken: Floats) -> LinearRule:
        norms = np.einsum("kj,kj->k", shrunken, shrunken)
        coefficients = shrunken * self.errors[:, None]
        coefficients /= self.spread
        return LinearRule(self.mean, coefficients, self._intercepts(norms))

    def path_scores(self, values: Array | Store, rows: Indices, thresholds: Floats) -> Floats:
        """Scores of these rows, shaped (thresholds, classes, rows)."""
        products = partial(_path_products, rows, thresholds, self.is_hard)
        if isinstance(values, Store):
            pieces = values.map(
                FEATURES,
                products,
                lambda part: (self.mean[part], self.spread[part], self.offsets[:, part].copy()),
            )
            scores, norms = next(pieces)[1]
            for _, (more_scores, more_norms) in pieces:
                scores, norms = scores + more_scores, norms + more_norms
        else:
            scores, norms = products(values, self.mean, self.spread, self.offsets)
        scores = scores * self.errors[:, None]
        scores += self._intercepts(norms)[:, :, None]
        return scores

    def predict_path(self, values: Array, rows: Indices, thresholds: Floats) -> Indices:
        """The predicted codes, shaped (thresholds, rows), for ascending thresholds."""
        step = max(8, min(256, _HELD_SCORES // (len(thresholds) * len(self.priors))))
        parts = (
            self.path_scores(values, rows[i : i + step], thresholds)
            for i in range(0, len(rows), step)
        )
        return np.hstack([scores.argmax(axis=1) for scores in parts])


class Rule(NamedTuple):
    """The checked options of a centroid classifier."""

    priors: Floats | None
    is_hard: bool
    scales: Floats | None
    adapts: bool

    def centroids(
        self, moments: "ClassMoments", which: int, values: Array, codes: Codes, rows: Indices
    ) -> Centroids:
        """Those of one training set, whose `rows` these are."""
        centroids = replace(moments.take_centroids(which, self.priors), is_hard=self.is_hard)
        if self.adapts:
            return _adapt(centroids, values, rows, codes[rows])
        return centroids if self.scales is None else centroids.rescaled(self.scales)


def _adapt(plain: Centroids, values: Array, rows: Indices, truth: Codes) -> Centroids:
    """Shrink the worst class's scale repeatedly, and keep the best curve of errors by genes."""
    scales, tried = np.ones(len(plain.priors)), []
    n_genes = np.geomspace(len(plain.mean), 1, _ADAPTIVE_THRESHOLDS).round().astype(np.intp)
    for _ in range(_ADAPTIVE_TRIES):
        centroids = plain.rescaled(scales.copy())
        thresholds = np.append(0, np.sort(centroids.strengths()))[-1 - n_genes]
        wrong = centroids.predict_path(values, rows, thresholds) != truth
        tried.append((wrong.sum(), scales.copy()))
        scales[np.bincount(truth, wrong.sum(axis=0)).argmax()] *= 0.9
    return plain.rescaled(min(tried, key=lambda entry: entry[0])[1])


class ClassMoments:
    """Class means and pooled variances of several training sets, from one pass over X."""

    def __init__(
        self, table: Table, labels: Labels, training_sets: Sequence[Indices], n_threads: int | None
    ) -> None:
        n_classes = len(labels.classes)
        groups = Groups.by_set_and_code(labels.codes, n_classes, training_sets)
        self._moments = group_moments(table.values, groups, n_threads, pooled=n_classes)
        self._moments.require_complete(table)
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
