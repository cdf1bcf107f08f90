import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.model_selection import StratifiedKFold

from fastmix.classify import FisherDiscriminant, WeightedVote
from fastmix.validation import estimate_error
from tests.classify.test_centroids import classes
from tests.support import around, seeds


def fisher_scores(X, y, X_new, shrinkage=0):
    means = np.array([X[y == k].mean(axis=0) for k in np.unique(y)])
    S = (X - means[y]).T @ (X - means[y]) / (len(X) - len(means))
    inverse = np.linalg.inv((1 - shrinkage) * S + shrinkage * np.diag(np.diag(S)))
    apart = X_new[:, None] - means
    return np.log(np.bincount(y)) - np.einsum("ikp,pq,ikq->ik", apart, inverse, apart) / 2


@given(seeds, st.integers(20, 40), st.sampled_from([1, 5, 12, 50, 300]), st.integers(2, 4))
def test_fisher_against_the_formula(seed, n, p, g):
    X, y = classes(seed, n, p, g)
    model = FisherDiscriminant().fit(X, y)
    assert_allclose(
        model.predict_proba(X / 9),
        softmax(fisher_scores(X, y, X / 9, model.shrinkage_), axis=1),
        atol=1e-8,
    )
    assert_allclose(
        (X @ model.coef_.T + model.intercept_).squeeze(), model.decision_function(X), atol=1e-8
    )
    residuals = X - np.array([X[y == k].mean(axis=0) for k in y])
    assert model.shrinkage_ == pytest.approx(
        (p > n) * ledoit_wolf_shrinkage(residuals / residuals.std(axis=0))
    )


@pytest.mark.kernel
@given(seeds, st.integers(24, 40), around(8, 16, least=4), st.integers(2, 3))
def test_forward_selection_against_refitting_every_candidate(seed, n, p, g):
    X, y = classes(seed, n, p, g)
    splits, chosen = list(StratifiedKFold(3).split(X, y)), []

    def loss(genes):
        scores = np.empty((n, g))
        for train, test in splits:
            scores[test] = fisher_scores(X[train][:, genes], y[train], X[test][:, genes])
        margin = scores[np.arange(n), y] - np.where(np.eye(g)[y], -np.inf, scores).max(axis=1)
        return np.sum(margin <= 0) - np.mean(margin / (np.abs(margin) + 2)) / 4

    for _ in range(3):
        chosen.append(
            min((j for j in range(p) if j not in chosen), key=lambda j: loss([*chosen, j]))
        )
    assert FisherDiscriminant(3, cv=splits).fit(X, y).order_.tolist() == chosen


@pytest.mark.parametrize("n_features", [None, 2, 30])
@pytest.mark.parametrize("p", [3, 60])
def test_fisher_with_constant_duplicate_and_separating_genes(n_features, p):
    X, y = classes(0, 20, p, 2)
    X = np.c_[X, X[:, 0], np.full(20, 0.1), y]
    model = FisherDiscriminant(n_features and min(n_features, p)).fit(X, y)
    assert model.score(X, y) == 1
    assert model.support_.sum() == (min(n_features, p) if n_features else p + 3)


@given(seeds, st.integers(6, 30), st.integers(40, 90))
def test_the_weighted_vote_against_the_formula(seed, n, p):
    X, y = classes(seed, n, p, 2)
    a, b = X[y == 0], X[y == 1]
    weights = (b.mean(axis=0) - a.mean(axis=0)) / (a.std(axis=0, ddof=1) + b.std(axis=0, ddof=1))
    genes = np.argsort(weights)[np.r_[:5, -5:0]]
    votes = (weights * (X - (a.mean(axis=0) + b.mean(axis=0)) / 2))[:, genes]
    model = WeightedVote(10).fit(X, y)
    assert_array_equal(np.flatnonzero(model.support_), np.sort(genes))
    assert_array_equal(model.predict(X), votes.sum(axis=1) > 0)
    assert_allclose(
        model.prediction_strength(X), np.abs(votes.sum(axis=1)) / np.abs(votes).sum(axis=1)
    )


def test_the_vote_with_genes_of_one_sign_and_with_three_classes():
    X, y = classes(0, 12, 6, 2)
    assert WeightedVote(4).fit(np.c_[X + 99 * y[:, None], np.ones(12)], y).support_.sum() == 4
    with pytest.raises(ValueError, match="binary"):
        WeightedVote().fit(X, np.arange(12) % 3)


def test_priors_of_a_class_that_a_fold_lacks():
    y = np.append(2, np.arange(29) % 2)
    X = np.random.default_rng(0).normal(size=(30, 3)) + 9 * y[:, None]
    model = FisherDiscriminant(priors={0: 0.4, 1: 0.4, 2: 0.2})
    assert estimate_error(model, X, y, rng=0).class_error.tolist() == [0, 0, 1]
