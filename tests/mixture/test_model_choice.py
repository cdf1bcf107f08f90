import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from sklearn import mixture
from sklearn.datasets import load_iris, load_wine

from fastmix import CollapseWarning
from fastmix.datasets import simulate_study
from fastmix.mixture import (
    FactorMixture,
    GaussianMixture,
    RepeatedMixture,
    bootstrap_lrt,
    select_model,
)
from tests.support import at_most, same_partition


def planted(g, seed=0, n=240, d=3):
    return np.random.default_rng(seed).normal(size=(n, d)) + 7 * np.eye(d)[np.arange(n) % g]


@pytest.mark.parametrize("criterion", ["bic", "icl"])
@pytest.mark.parametrize("g", [1, 2, 3])
def test_criteria_find_the_planted_model(criterion, g):
    grid = {"n_components": range(1, 6), "covariance_type": ["full", "tied_spherical"]}
    result = select_model(GaussianMixture(), planted(g), grid, criterion=criterion, rng=0)
    assert result.best_params == {"n_components": g, "covariance_type": "tied_spherical"}
    assert getattr(result.best, criterion)() == result.table[criterion].min()
    assert len(result.table) == 10


def test_bic_finds_the_factors_and_lists_impossible_models():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 15)) + rng.normal(size=(200, 15))
    result = select_model(FactorMixture(), X, {"n_factors": [1, 2, 3, 15]}, rng=0)
    assert result.best.n_factors == 2
    assert "must be less than" in result.table.status[3]


def test_a_collapsed_fit_never_wins():
    X = np.array([0, 0, 0, 0, 1, 2, 3, 4.0])[:, None]
    result = select_model(GaussianMixture(), X, {"n_components": [1, 2]}, rng=0)
    assert (result.best.n_components, result.table.collapsed.tolist()) == (1, [False, True])
    with pytest.warns(CollapseWarning):
        select_model(GaussianMixture(), X, {"n_components": [2]}, rng=0)
    assert bootstrap_lrt(GaussianMixture(), X, n_bootstrap=19, rng=0).pvalue == 1


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"typo": [1]}, "Invalid parameter"),
        ({"n_components": 2}, "lists of values"),
        ({"tol": [-1]}, "tol must"),
    ],
)
def test_bad_grids_are_refused(grid, message):
    with pytest.raises(ValueError, match=message):
        select_model(GaussianMixture(), planted(1), grid)


def test_the_bootstrap_finds_the_planted_number_on_any_thread_count():
    X = planted(3)
    assert bootstrap_lrt(GaussianMixture(), X, 2, 3, n_bootstrap=39, rng=0).pvalue == 0.025
    one, two = (
        bootstrap_lrt(GaussianMixture(), X, 3, 4, n_bootstrap=19, rng=0, n_threads=k)
        for k in (1, 2)
    )
    assert one.pvalue > 0.05
    assert_array_equal(one.null, two.null)


def test_the_bootstrap_has_its_size():
    model = GaussianMixture(covariance_type="tied", init_params="kmeans")
    p = np.array(
        [
            bootstrap_lrt(model, planted(1, seed, 50, 2), n_bootstrap=19, rng=seed).pvalue
            for seed in range(200)
        ]
    )
    assert at_most(np.mean(p <= 0.05), 0.05, 200)
    assert stats.chisquare(np.bincount(np.rint(20 * p - 1).astype(int) // 4)).pvalue > 0.001


def test_the_bootstrap_of_replicated_genes_with_gaps():
    X = planted(2, d=4)
    X[::3, 1] = np.nan
    assert (
        bootstrap_lrt(RepeatedMixture(conditions=[0, 1, 2, 2]), X, n_bootstrap=19, rng=0).pvalue
        == 0.05
    )


@pytest.mark.parametrize(
    "model", [FactorMixture(2, 3), GaussianMixture(2, covariance_type="diag")], ids=repr
)
def test_default_starts_recover_clusters_when_features_far_outnumber_samples(model):
    for seed in range(10):
        study = simulate_study(effect=3, rng=seed)
        assert same_partition(model.set_params(random_state=seed).fit_predict(study.X), study.y)


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_default_fits_are_no_worse_than_scikit_learns(load):
    X = load().data
    for seed in range(5):
        theirs = mixture.GaussianMixture(3, random_state=seed).fit(X).score(X)
        assert GaussianMixture(3, random_state=seed).fit(X).score(X) > theirs - 1e-5


def test_a_rare_cluster_survives_the_subsample():
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    X[:20] += 60
    assert GaussianMixture(2, random_state=0).fit(X).weights_.min() == pytest.approx(2e-4)


def test_acceleration_saves_steps():
    X = planted(1, n=3000, d=2) + 1.5 * (np.arange(3000) % 3)[:, None]
    fast, plain = (
        GaussianMixture(3, init_params="kmeans", random_state=0, accelerate=a).fit(X)
        for a in (True, False)
    )
    assert fast.log_likelihood_ > plain.log_likelihood_ - 0.01
    assert 3 * fast.n_iter_ < plain.n_iter_


def test_far_clusters_do_not_pass_for_a_duplicate_feature():
    X = np.random.default_rng(0).normal(size=(220, 2))
    X[100:200, 1] += 8
    X[200:] += 1e8
    fit = GaussianMixture(3, labels_init=np.arange(220) // 100).fit(X)
    np.testing.assert_allclose(fit.covariances_[:2], [np.eye(2)] * 2, atol=0.3)


def test_too_few_distinct_samples_are_a_collapse():
    X = np.tile(np.random.default_rng(0).normal(size=(6, 10)), (3, 1))
    with pytest.warns(CollapseWarning):
        assert GaussianMixture().fit(X).collapsed_
