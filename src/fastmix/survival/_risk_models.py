"""Risk scores from a few components of the genes that follow survival."""

from collections.abc import Iterator
from itertools import product
from typing import Any, Self

import numpy as np

from fastmix._core.finite import require_moderate
from fastmix._core.folds import as_splits, as_subjects
from fastmix._core.follow_up import FollowUp, follow_up_in
from fastmix._core.linear_rule import LinearRule
from fastmix._core.options import check_choice, check_integer
from fastmix._core.per_sample import Labels
from fastmix._core.random import as_generator
from fastmix._core.ranking import largest
from fastmix._core.resampling import run_tasks
from fastmix._core.table import Table, as_table
from fastmix._core.threads import thread_count
from fastmix._core.transformer import Transforms
from fastmix._core.typing import Array, Data, Floats, Indices, Mask, Seed
from fastmix._kernels.cox import NULL_SCORE
from fastmix.survival._concordance import over_folds, pair_counts, share_concordant
from fastmix.survival._likelihood import PartialLikelihood, standardise
from fastmix.survival._screen import fit_each


def by_event(follow_up: FollowUp) -> Labels:
    """Folds are stratified on this, so that each has its share of events."""
    return Labels(np.array([False, True]), follow_up.event.astype(np.int32))


def _choices(name: str, value: Any, most: int) -> list[int]:
    values = np.ravel(value).tolist()
    if not values:
        raise ValueError(f"{name} must be a count or a list of counts; got {value!r}.")
    return sorted({min(check_integer(name, count), most) for count in values})


class ComponentRiskModel(Transforms):
    """A Cox model on components of the genes with the best Cox scores."""

    _needs_y = True

    n_genes: Any
    n_components: Any
    cv: Any
    random_state: Seed
    n_threads: int | None
    progress: bool | None

    n_genes_: int
    n_components_: int
    support_: Mask
    coef_: Floats
    components_: Floats
    cv_concordance_: dict[tuple[int, int], float]
    _rule: LinearRule

    def _target(self, follow_up: FollowUp) -> Floats:
        """What the components should covary with, if anything."""
        return np.empty(0)

    def _directions(self, genes: Floats, target: Floats, count: int) -> Floats:
        """Up to `count` columns of weights on standardised genes, in order of importance."""
        raise NotImplementedError

    def _candidates(
        self, table: Table, follow_up: FollowUp, sizes: list[int], counts: list[int]
    ) -> Iterator[tuple[Indices, Floats, Floats, Floats]]:
        """For each size and count: genes, their means, components, and the risk's weights."""
        likelihood = PartialLikelihood(follow_up)
        scores = fit_each(
            table, likelihood, np.empty((len(table.values), 0)), True, self.n_threads
        )[NULL_SCORE]
        best = largest(np.abs(scores), sizes[-1])
        values = table.values[:, best].astype(np.float64)
        (genes, scale), means = standardise(values), values.mean(axis=0)
        target = self._target(follow_up)
        for size in sizes:
            directions = self._directions(genes[:, :size], target, counts[-1])
            components, directions = genes[:, :size] @ directions, directions / scale[:size, None]
            for count in counts:
                weights = (
                    directions[:, :count] @ likelihood.joint(components[:, :count]).coefficients
                )
                yield best[:size], means[:size], directions[:, :count], weights

    def fit(self, X: Data, y: Data, groups: Data = None) -> Self:
        """`y` is (n_samples, 2), time and event, or scikit-survival's record array."""
        table = as_table(X)
        follow_up, (n, p) = follow_up_in(y, table), table.values.shape
        require_moderate(table)
        sizes = _choices("n_genes", self.n_genes, p)
        counts = _choices("n_components", self.n_components, max(n - 2, 1))
        grid, rng = list(product(sizes, counts)), as_generator(self.random_state, "random_state")
        scores: dict[tuple[int, int], float] = {}
        if len(grid) > 1:
            splits = as_splits(self.cv, table, by_event(follow_up), rng, as_subjects(groups, table))

            def held_out_pairs(number: int, _: "np.random.Generator") -> Floats:
                train, test = splits[number]
                fits = self._candidates(
                    Table(table.values[train]), follow_up.of_rows(train), sizes, counts
                )
                held_out = table.values[test]
                risks = [
                    (held_out[:, genes] - means) @ weights for genes, means, _, weights in fits
                ]
                return pair_counts(np.array(risks), follow_up.of_rows(test))

            # Only the screen lets go of the GIL for long enough to gain from threads.
            n_workers = thread_count(self.n_threads, 40 * n * p * len(splits))
            pairs = over_folds(
                run_tasks(held_out_pairs, len(splits), rng, n_workers, self.progress, "folds")
            )
            scores = dict(zip(grid, map(share_concordant, pairs), strict=True))
        size, count = max(grid, key=lambda point: scores.get(point, 0))
        ((genes, means, directions, weights),) = self._candidates(table, follow_up, [size], [count])
        centre = np.zeros(p)
        rows = np.zeros((1 + directions.shape[1], p))
        support = np.zeros(p, bool)
        centre[genes] = means
        rows[:, genes] = np.vstack([weights, directions.T])
        support[genes] = True
        self._commit(
            table,
            n_genes_=size,
            n_components_=directions.shape[1],
            support_=support,
            coef_=rows[0],
            components_=rows[1:],
            cv_concordance_=scores,
            _rule=LinearRule(centre, rows, np.zeros(len(rows))),
        )
        return self

    def _apply(self, X: Data) -> Floats:
        table = self._new_samples(X)
        return self._rule.scores(table, self.n_threads)

    def predict(self, X: Data) -> Floats:
        """The risk of each sample: its log hazard ratio against the training mean."""
        return self._apply(X)[:, 0]

    def transform(self, X: Data) -> Any:
        """The components of each sample."""
        return self._contained(X, self._apply(X)[:, 1:])

    def _names_out(self, names_in: Array) -> Array:
        return self._numbered(self.n_components_)

    def fit_transform(self, X: Data, y: Data) -> Any:
        """Fit, and return the components of the training samples."""
        return self.fit(X, y).transform(X)

    def score(self, X: Data, y: Data) -> float:
        """The concordance of the predicted risks."""
        return share_concordant(pair_counts(self.predict(X), follow_up_in(y, self._new_samples(X))))


class SupervisedPCA(ComponentRiskModel):
    """Supervised principal components (Bair and Tibshirani 2004).

    Parameters
    ----------
    n_genes, n_components : int or list of ints
        Lists are tuned by cross-validated concordance, with the screen repeated in each fold.
    cv, random_state, n_threads, progress
        As in `ShrunkenCentroidsCV`. Folds are stratified by event.

    Attributes
    ----------
    n_genes_, n_components_ : int
    support_, coef_ : (n_features,) arrays
    components_ : (n_components, n_features) array
    cv_concordance_ : dict
        By (n_genes, n_components). The best is optimistic; see `estimate_concordance`.
    """

    def __init__(
        self,
        n_genes: Any = (5, 10, 20, 50, 100, 200),
        n_components: Any = 1,
        *,
        cv: Any = 5,
        random_state: Seed = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())

    def _directions(self, genes: Floats, target: Floats, count: int) -> Floats:
        is_wide = genes.shape[1] > len(genes)
        variances, axes = np.linalg.eigh(genes @ genes.T if is_wide else genes.T @ genes)
        kept = np.flatnonzero(variances > 1e-10 * variances[-1])[::-1][:count]
        return genes.T @ axes[:, kept] / np.sqrt(variances[kept]) if is_wide else axes[:, kept]


class PLSCox(ComponentRiskModel):
    """Partial least squares and then a Cox model (Nguyen and Rocke 2002).

    Parameters
    ----------
    response : {"residuals", "time"}
        What the components covary with. Nguyen and Rocke use the times, as if none were censored;
        the martingale residuals allow for censoring.

    The other parameters, and the attributes, are those of `SupervisedPCA`.
    """

    response: str

    def __init__(
        self,
        n_genes: Any = (20, 50, 200),
        n_components: Any = (1, 2, 3),
        *,
        response: str = "residuals",
        cv: Any = 5,
        random_state: Seed = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())

    def _target(self, follow_up: FollowUp) -> Floats:
        by_time = check_choice("response", self.response, ("residuals", "time")) == "time"
        response = follow_up.time if by_time else follow_up.residuals()
        return standardise(response[:, None])[0].ravel()

    def _directions(self, genes: Floats, target: Floats, count: int) -> Floats:
        directions, components = np.empty((count, genes.shape[1])), np.empty((count, len(genes)))
        for k in range(count):
            # Each direction is made to give a component at right angles to the earlier ones.
            direction = target @ genes
            direction -= components[:k] @ (genes @ direction) @ directions[:k]
            component = genes @ direction
            if (norm := np.sqrt(component @ component)) < 1e-8 * len(genes):
                return directions[:k].T
            directions[k], components[k] = direction / norm, component / norm
            target = target - components[k] * (components[k] @ target)
        return directions.T
