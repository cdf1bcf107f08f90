"""Golub's weighted vote."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastmix._core.estimator import Classifier
from fastmix._core.finite import require_finite
from fastmix._core.moments import Groups, Moments, group_moments, sets_at_once
from fastmix._core.options import check_integer
from fastmix._core.per_sample import Labels
from fastmix._core.ranking import largest
from fastmix._core.resampler import Fold, Resampler, halving
from fastmix._core.table import Table
from fastmix._core.typing import Array, Data, Floats, Indices, Mask
from fastmix.classify._linear import training_data


class Voters(NamedTuple):
    genes: Indices  # best first, the two signs taking turns
    weights: Floats  # toward the second class
    midpoints: Floats

    def votes(self, values: Array) -> Floats:
        return (values[:, self.genes] - self.midpoints) * self.weights


def _class_moments(
    table: Table, labels: Labels, sets: Sequence[Indices], n_threads: int | None
) -> tuple[Moments, Indices]:
    if len(labels.classes) != 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(labels.classes)} classes."
        )
    groups = Groups.by_set_and_code(labels.codes, 2, sets)
    moments = group_moments(table.values, groups, n_threads)
    moments.require_complete(table)
    return moments, groups.sizes


def _voters(moments: Moments, sizes: Indices, which: int, n_genes: int) -> Voters:
    both = slice(2 * which, 2 * which + 2)
    first, second = moments.mean[both]
    spreads = np.sqrt(moments.squares[both] / np.maximum(sizes[both, None] - 1, 1))
    gap = second - first
    # The floor, a share of the gene's range, gives a gene that separates exactly a finite weight.
    weights = gap / np.maximum(spreads[0] + spreads[1], 1e-9 * np.abs(gap) + 1e-300)
    up, down = largest(weights, n_genes), largest(-weights, n_genes)
    up, down = up[weights[up] > 0], down[weights[down] < 0]
    genes = np.concatenate([up, down])
    turn = np.concatenate([np.arange(len(up)), np.arange(len(down))])
    genes = genes[np.lexsort((-np.abs(weights[genes]), turn))]
    if len(genes) < n_genes:
        genes = np.append(genes, (weights == 0).nonzero()[0])
    genes = genes[:n_genes]
    middle = (first[genes] + second[genes]) / 2
    return Voters(genes, weights[genes], moments.origin[genes] + moments.unit[genes] * middle)


class WeightedVote(Classifier):
    """The weighted vote of Golub et al. (1999), for two classes.

    A gene's weight is ``(m2 - m1) / (s1 + s2)``, and its vote is that times the sample's distance
    from the midpoint of the means. Votes are in the units of X, so genes should be on one scale.

    Parameters
    ----------
    n_features : int
        The genes that vote, half of each sign; all of them if X has fewer.
    n_threads : int or None

    Attributes
    ----------
    support_ : (n_features,) bool array
    weights_ : (n_features,) array
        Toward the second class, and zero outside `support_`.
    """

    _is_binary = True
    support_: Mask
    weights_: Floats
    _voters: Voters

    def __init__(self, n_features: int = 50, *, n_threads: int | None = None) -> None:
        self.n_features = n_features
        self.n_threads = n_threads

    def fit(self, X: Data, y: Data) -> Self:
        """Fit to samples x features `X` and two classes `y`."""
        table, labels = training_data(X, y)
        n, p = table.values.shape
        n_genes = check_integer("n_features", self.n_features)
        voters = _voters(*_class_moments(table, labels, [np.arange(n)], self.n_threads), 0, n_genes)
        support, weights = np.zeros(p, bool), np.zeros(p)
        support[voters.genes], weights[voters.genes] = True, voters.weights
        self._commit(
            table, classes_=labels.classes, support_=support, weights_=weights, _voters=voters
        )
        return self

    def _votes(self, X: Data) -> Floats:
        table = self._new_samples(X)
        require_finite(table)
        return self._voters.votes(table.values)

    def decision_function(self, X: Data) -> Floats:
        """The votes for the second class, less those for the first."""
        return self._votes(X).sum(axis=1)

    def predict(self, X: Data) -> Array:
        """The class that wins each sample's vote."""
        wins = self.decision_function(X) > 0
        return self.classes_[wins.astype(np.intp)]

    def prediction_strength(self, X: Data) -> Floats:
        """The winning margin over the total vote, from 0 to 1."""
        votes = self._votes(X)
        return np.abs(votes.sum(axis=1)) / np.maximum(np.abs(votes).sum(axis=1), 1e-300)

    def _resampler(self, table: Table) -> Resampler:
        return VoteResampler(self, table)


class VoteResampler(Resampler):
    """Takes the moments of many training sets from one pass over X."""

    def __init__(self, estimator: WeightedVote, table: Table) -> None:
        super().__init__(estimator, table)
        self.sets_at_once = sets_at_once(table.values.shape[1])

    def prepare(
        self, labels: Labels, training_sets: Sequence[Indices], n_threads: int | None
    ) -> Sequence[Any]:
        moments, sizes = _class_moments(self.table, labels, training_sets, n_threads)
        return [(moments, sizes, which) for which in range(len(training_sets))]

    def _running_votes(self, fold: Fold, n_genes: int) -> tuple[Floats, Indices]:
        moments, sizes, which = fold.shared
        voters = _voters(moments, sizes, which, n_genes)
        return voters.votes(self.table.values[fold.test]).cumsum(axis=1), voters.genes

    def predict(self, fold: Fold) -> tuple[Indices, Floats]:
        n_genes = check_integer("n_features", self.estimator.n_features)
        total = self._running_votes(fold, n_genes)[0][:, -1]
        return (total > 0).astype(np.intp), np.column_stack([-total, total])

    def default_sizes(self) -> Indices:
        return halving(self.table.values.shape[1])

    def path(self, fold: Fold, sizes: Indices) -> tuple[Indices, Indices]:
        totals, genes = self._running_votes(fold, sizes[0])
        return (totals[:, sizes - 1].T > 0).astype(np.intp), genes

    def without_selection(self) -> WeightedVote:
        return WeightedVote(self.table.values.shape[1])
