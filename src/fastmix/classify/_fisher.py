"""Fisher's linear discriminant."""

from typing import Any, Self

import numpy as np

from fastmix._core.estimator import clone
from fastmix._core.finite import require_moderate, require_squarable
from fastmix._core.folds import as_splits, as_subjects
from fastmix._core.limits import require_memory
from fastmix._core.linear_rule import LinearRule
from fastmix._core.moments import Groups, group_moments
from fastmix._core.options import check_integer, check_number
from fastmix._core.per_sample import Labels
from fastmix._core.random import as_generator
from fastmix._core.resampler import Fold, Resampler, halving
from fastmix._core.table import Table
from fastmix._core.threads import cut, interruptibly
from fastmix._core.typing import Array, Data, Floats, Indices, Mask, Seed
from fastmix.classify._forward import forward_order
from fastmix.classify._linear import PosteriorClassifier, check_priors, training_data

_BLOCK_VALUES = 2**19
_CURVE_GENES = 32


def _ledoit_wolf(gram: Floats, n_varying: int) -> float:
    """The best share of the identity in a correlation matrix, from the residuals' products."""
    n, squared_norm = len(gram), np.sum(gram**2)
    distance = squared_norm - gram.trace() ** 2 / max(n_varying, 1)
    noise = np.sum(gram.diagonal() ** 2) - squared_norm / n
    return float(np.clip(noise / distance, 0.01, 1)) if distance > 0 else 1.0


def discriminant(
    table: Table,
    labels: Labels,
    priors: Floats | None,
    shrinkage: float | None,
    n_threads: int | None,
) -> tuple[LinearRule, float]:
    """S^-1 (mean_k - centre) for the pooled S, whose correlations are shrunk toward zero."""
    values, g, codes = table.values, len(labels.classes), labels.codes
    (n, p), groups = values.shape, Groups.by_code(codes, g)
    moments = group_moments(values, groups, n_threads, pooled=g)
    moments.require_complete(table)
    df, means = max(n - g, 1), moments.mean
    offsets = means - means[0]
    middle = groups.sizes @ offsets / n
    offsets -= middle
    # The floor gives a feature that separates exactly a finite weight; a constant one gets none.
    spread = np.maximum(np.sqrt(moments.squares[0] / df), 1e-6 * np.abs(offsets).max(axis=0))
    spread[spread == 0] = np.inf
    offsets /= spread
    require_squarable(moments.unit[spread < np.inf])
    class_means = moments.origin + moments.unit * means
    multiplier = 1 / (spread * moments.unit * np.sqrt(df))

    def residuals(rows: slice, columns: slice) -> Floats:
        block = values[rows, columns] - class_means[:, columns][codes[rows]]
        block *= multiplier[columns]
        return block

    everything = slice(None)
    if p < df:
        require_memory(6 * p * p, f"The correlations of {p:,} features", "Set n_features.")
        blocks = (residuals(rows, everything) for rows in cut(n, _BLOCK_VALUES // p))
        correlations = sum((block.T @ block for block in blocks), np.zeros((p, p)))
        shrinkage = shrinkage or 0.0
        correlations *= 1 - shrinkage
        np.fill_diagonal(correlations, 1)
        solved = offsets @ interruptibly(9 * p**3, np.linalg.pinv, correlations, 1e-12, True)
    else:
        # By Woodbury's identity, only products of samples are needed.
        require_memory(4 * n * n, f"The products of {n:,} samples", "Set n_features.")
        parts = cut(p, max(256, _BLOCK_VALUES // n))
        gram = np.zeros((n, n))
        projected = np.zeros((g, n))
        for part in parts:
            block = residuals(everything, part)
            gram += block @ block.T
            projected += offsets[:, part] @ block.T
        shrinkage = (
            _ledoit_wolf(gram, int(np.isfinite(spread).sum()))
            if shrinkage is None
            else max(shrinkage, 1e-9)
        )
        gram = (1 - shrinkage) * gram + shrinkage * np.eye(n)
        inner = (1 - shrinkage) * interruptibly(n**3, np.linalg.solve, gram, projected.T).T
        solved = (
            offsets - np.hstack([inner @ residuals(everything, part) for part in parts])
        ) / shrinkage
    with np.errstate(divide="ignore"):
        intercepts = (
            np.log(groups.sizes / n if priors is None else priors)
            - np.sum(solved * offsets, axis=1) / 2
        )
    centre = moments.origin + moments.unit * (means[0] + middle)
    return LinearRule(
        centre, np.ascontiguousarray(solved / (spread * moments.unit)), intercepts
    ), shrinkage


class FisherDiscriminant(PosteriorClassifier):
    """Fisher's linear discriminant, with forward selection of genes.

    Parameters
    ----------
    n_features : int or None
        Choose this many genes, one at a time, by cross-validated error. None uses all.
    priors : array, mapping, "uniform" or None
    shrinkage : float or None
        The share by which the pooled correlations are pulled toward zero. None is 0 while samples
        outnumber genes, and otherwise Ledoit and Wolf's estimate, since S is then singular.
    cv, random_state
        The folds of forward selection, as in `ShrunkenCentroidsCV`.
    n_threads, progress

    Attributes
    ----------
    support_ : (n_features,) bool array
    order_ : array
        The genes in use, in the order chosen.
    coef_ : (n_classes, n_features) array
    intercept_ : (n_classes,) array
        Each class's linear score. For two classes, the one row of their difference.
    shrinkage_ : float
    """

    support_: Mask
    order_: Indices
    coef_: Floats
    intercept_: Floats
    shrinkage_: float

    def __init__(
        self,
        n_features: int | None = None,
        *,
        priors: Data = None,
        shrinkage: float | None = None,
        cv: Any = 10,
        random_state: Seed = 0,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.n_features = n_features
        self.priors = priors
        self.shrinkage = shrinkage
        self.cv = cv
        self.random_state = random_state
        self.n_threads = n_threads
        self.progress = progress

    def fit(self, X: Data, y: Data, groups: Data = None) -> Self:
        """Fit to `X` and class labels `y`. Samples that share one of `groups` share a fold."""
        table, labels = training_data(X, y)
        p, priors = table.values.shape[1], check_priors(self.priors, labels.classes)
        shrinkage = (
            None if self.shrinkage is None else check_number("shrinkage", self.shrinkage, most=1)
        )
        order, used = np.arange(p), table
        if self.n_features is not None:
            if check_integer("n_features", self.n_features) > p:
                raise ValueError(f"n_features={self.n_features} is more than X's {p} feature(s).")
            require_moderate(table)
            rng = as_generator(self.random_state, "random_state")
            splits = as_splits(self.cv, table, labels, rng, as_subjects(groups, table))
            order = forward_order(
                table.values, labels, priors, splits, self.n_features, self.progress
            )
            used = Table(table.values[:, order])
        rule, shrinkage = discriminant(used, labels, priors, shrinkage, self.n_threads)
        centre = np.zeros(p)
        coefficients = np.zeros((len(labels.classes), p))
        support = np.zeros(p, bool)
        centre[order], coefficients[:, order], support[order] = rule.centre, rule.coefficients, True
        coef, intercept = coefficients, rule.intercepts - np.einsum("kj,j->k", coefficients, centre)
        if len(coef) == 2:
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        self._commit(
            table,
            classes_=labels.classes,
            support_=support,
            order_=order,
            coef_=coef,
            intercept_=intercept,
            shrinkage_=shrinkage,
            _rule=LinearRule(centre, coefficients, rule.intercepts),
        )
        return self

    def decision_function(self, X: Data) -> Floats:
        """For two classes, the log odds of the second. For more, each class's linear score."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _resampler(self, table: Table) -> Resampler:
        return ForwardResampler(self, table)


class ForwardResampler(Resampler):
    def unfitted(self, fold: Fold) -> Any:
        """A training set may lack a rare class, and then lacks its prior."""
        priors = check_priors(self.estimator.priors, fold.labels.classes)
        present = np.unique(fold.labels.codes[fold.train])
        return super().unfitted(fold).set_params(priors=None if priors is None else priors[present])

    def default_sizes(self) -> Indices:
        n, p = self.table.values.shape
        return halving(min(self.estimator.n_features or min(_CURVE_GENES, n // 2), p))

    def path(self, fold: Fold, sizes: Indices) -> tuple[Indices, Indices]:
        order = (
            ForwardResampler(clone(self.estimator, n_features=int(sizes[0])), self.table)
            .fitted(fold)
            .order_
        )
        chosen: Array = self.table.values[:, order]
        rules = (
            ForwardResampler(self.without_selection(), Table(chosen[:, :size])) for size in sizes
        )
        return np.array([rule.predict(fold._replace(subjects=None))[0] for rule in rules]), order

    def without_selection(self) -> FisherDiscriminant:
        return clone(self.estimator, n_features=None)
