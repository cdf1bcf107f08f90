"""t components, common loadings and replicated measurements."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from scipy.special import logsumexp

from fastmix.mixture import FactorMixture, GaussianMixture, RepeatedMixture, StudentMixture
from tests.mixture.test_steps import ONE_STEP, kinds, setting
from tests.reference import mixtures as reference
from tests.support import around, same_partition, seeds, standardised, thread_counts

pytestmark = pytest.mark.filterwarnings("ignore:EM did not converge")


def begun(model, X):
    """A sound state to take one step from: that of an arbitrary partition."""
    labels = np.arange(len(X)) % model.n_components
    model.set_params(labels_init=labels, **{**ONE_STEP, "max_iter": 2}).fit(X)
    return model.set_params(warm_start=True, **ONE_STEP)


@pytest.mark.kernel
@given(
    seeds,
    around(256, 512, least=250),
    around(8, 48),
    st.integers(1, 3),
    kinds,
    st.booleans(),
    thread_counts,
)
@example(0, 9001, 11, 3, "full", False, 2)
def test_t_step(seed, n, d, g, kind, shared, n_threads):
    X = setting(seed, n, d, g)[1]
    X[::7] *= 2
    model = begun(
        StudentMixture(
            g, "shared" if shared else "separate", covariance_type=kind, n_threads=n_threads
        ),
        X,
    )

    def state():
        return (
            model.weights_,
            model.means_,
            reference.dense(model.covariances_, kind, g, d),
            model.df_,
        )

    expected = reference.t_step(X, *state(), kind, shared)
    model.fit(X)
    for found, wanted in zip(state(), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-7, atol=1e-9)
    assert_allclose(model.score_samples(X), logsumexp(reference.t_terms(X, *state())[0], axis=1))


@pytest.mark.kernel
@given(
    seeds, around(32, 256, least=30), around(16, 64, least=9), st.integers(1, 2), st.integers(1, 3)
)
def test_t_factor_step(seed, n, p, g, q):
    X = setting(seed, n, p, g)[1]
    model = begun(FactorMixture(g, q, uniqueness="separate", df="separate"), X)
    expected = reference.t_factor_step(
        X, model.weights_, model.means_, model.loadings_, model.uniquenesses_, model.df_
    )
    model.fit(X)
    state = (
        model.weights_,
        model.means_,
        reference.factor_covariances(model.loadings_, model.uniquenesses_),
        model.df_,
    )
    for found, wanted in zip(state, expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-7, atol=1e-9)
    assert_allclose(model.score_samples(X), logsumexp(reference.t_terms(X, *state)[0], axis=1))


@pytest.mark.kernel
@given(
    seeds,
    around(32, 256, least=20),
    around(16, 256, least=9),
    st.integers(1, 4),
    st.integers(1, 7),
    st.sampled_from([None, 5]),
    thread_counts,
)
@example(0, 5001, 37, 3, 4, 5, 2)
@example(1, 90, 800, 3, 4, None, 2)
def test_common_factor_step(seed, n, p, g, q, df, n_threads):
    X = setting(seed, n, p, g)[1]
    model = begun(FactorMixture(g, q, loadings="common", df=df, n_threads=n_threads), X)
    A, D = model.common_loadings_, model.uniquenesses_[0]
    assert_allclose(A.T @ (A / D[:, None]), np.eye(q), atol=1e-9)
    *expected, factors = reference.common_factor_step(
        X - X.mean(axis=0),
        model.weights_,
        A,
        model.factor_means_,
        model.factor_covariances_,
        D,
        model.df_,
    )
    assert_allclose(model.transform(X), factors, atol=1e-8)
    model.fit(X)
    state = (
        model.weights_,
        model.means_ - X.mean(axis=0),
        reference.factor_covariances(model.loadings_, model.uniquenesses_),
    )
    for found, wanted in zip(state, expected, strict=True):
        assert_allclose(found, wanted, atol=1e-8)
    assert model.log_likelihood_ == pytest.approx(model.score(X) * n)


def replicated(seed, n, conditions, gaps):
    rng, labels = np.random.default_rng(seed), np.arange(n) % 2
    profiles = 9 + 4 * np.outer(labels, (-1) ** np.arange(conditions.max() + 1))
    effects = rng.normal(size=profiles.shape) * np.where(labels, 1, 0.5)[:, None]
    X = (profiles + effects)[:, conditions] + rng.normal(size=(n, len(conditions))) * np.where(
        labels, 0.3, 0.8
    )[:, None]
    X[:, 1:][rng.random((n, len(conditions) - 1)) < gaps] = np.nan
    return X, labels


def repeated_state(model):
    return model.weights_, model.means_, model.effect_variances_, model.error_variances_


@pytest.mark.kernel
@given(
    seeds,
    around(32, 128, least=20),
    st.lists(st.integers(1, 4), max_size=4),
    st.sampled_from([0, 0.3]),
)
def test_repeated_likelihood_is_the_dense_one_and_rises(seed, n, counts, gaps):
    conditions = np.repeat(np.arange(len(counts) + 1), [3, *counts])
    X = replicated(seed, n, conditions, gaps)[0]
    model = RepeatedMixture(
        2, conditions, labels_init=np.arange(n) < n // 2, max_iter=9, tol=0
    ).fit(X)
    expected = reference.repeated_log_density(X, conditions, *repeated_state(model))
    assert_allclose(model.score_samples(X), expected)
    assert model.log_likelihood_ == pytest.approx(expected.sum())
    assert np.diff(model.trace_).min() > -1e-9


def test_repeated_fit_is_a_maximum():
    conditions = np.array([0, 0, 0, 1, 1, 2])
    X = replicated(0, 40, conditions, 0.2)[0]
    model = RepeatedMixture(2, conditions, random_state=0).fit(X)

    def total(x):
        return reference.repeated_log_density(
            X, conditions, [x[0], 1 - x[0]], x[1:7].reshape(2, 3), x[7:9], x[9:]
        ).sum()

    at = np.concatenate([np.ravel(part) for part in repeated_state(model)])
    assert_allclose(optimize.approx_fprime(np.delete(at, 1), total, 1e-7), 0, atol=0.3)
    assert model.n_parameters() == 11


def test_repeated_recovers_its_parameters_and_samples_from_them():
    conditions = np.array([0, 0, 0, 0, 1, 1, 2])
    X, labels = replicated(0, 20_000, conditions, 0.1)
    model = RepeatedMixture(2, conditions, random_state=0).fit(X)
    assert same_partition(model.predict(X)[:500], labels[:500])
    for fit in (model, RepeatedMixture(2, conditions, random_state=0).fit(model.sample(20_000)[0])):
        order = fit.means_[:, 0].argsort()
        assert_allclose(fit.effect_variances_[order], [0.25, 1], rtol=0.06)
        assert_allclose(fit.error_variances_[order], [0.64, 0.09], rtol=0.04)
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    named = RepeatedMixture(2, pd.Series(conditions, frame.columns)[::-1], random_state=0).fit(
        frame
    )
    assert_array_equal(named.means_, model.means_)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [([0, 1, 2], "No condition is replicated"), ([0, 0], "each of X's 3 columns")],
)
def test_repeated_refuses_bad_conditions(conditions, message):
    with pytest.raises(ValueError, match=message):
        RepeatedMixture(2, conditions).fit(np.random.default_rng(0).normal(size=(20, 3)))


@pytest.mark.parametrize("seed", range(10))
def test_t_centres_ignore_an_outlier(seed):
    rng = np.random.default_rng(seed)
    X = np.r_[rng.normal(0, 0.1, 20), rng.normal(5, 0.1, 20), 100][:, None]
    fit = StudentMixture(2, random_state=seed).fit(X)
    assert_allclose(np.sort(fit.means_.ravel()), [0, 5], atol=0.15)


def test_t_components_resist_outliers_that_break_normal_ones():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    clean = (
        rng.normal(size=(400, 8))
        + 4 * labels[:, None]
        + rng.normal(size=(400, 1)) * (-1) ** np.arange(8)
    )
    X = np.r_[clean, rng.uniform(-200, 200, (20, 8))]
    for robust in (StudentMixture(2), FactorMixture(2, 1, df="shared")):
        assert same_partition(robust.set_params(random_state=0).fit(X).predict(clean), labels)
    assert not same_partition(GaussianMixture(2, random_state=0).fit(X).predict(clean), labels)


def test_degrees_of_freedom_are_recovered():
    rng = np.random.default_rng(0)
    X = np.r_[rng.standard_t(3, 20_000), 300 + rng.standard_t(9, 20_000)][:, None]
    assert_allclose(np.sort(StudentMixture(2, random_state=0).fit(X).df_), [3, 9], rtol=0.1)
    assert StudentMixture().fit(rng.random((500, 2))).df_ == 200


def test_colon_common_loadings(public):
    X = standardised(np.log(public("colon").X), 1, 0)[:, :100]
    fit = FactorMixture(2, 3, loadings="common", n_init=50, random_state=0).fit(X)
    assert not fit.collapsed_
    assert fit.log_likelihood_ >= -6696.95


@pytest.mark.parametrize("loadings", ["separate", "common"])
@pytest.mark.parametrize("seed", range(4))
def test_a_copied_feature_does_not_collapse_a_factor_model(loadings, seed):
    labels = np.arange(100) % 2
    X = np.random.default_rng(0).normal(size=(100, 10)) + 3 * labels[:, None]
    X = np.c_[X, 5 - 2 * X[:, 0], np.ones(100)]
    fit = FactorMixture(2, 2, loadings=loadings, random_state=seed).fit(X)
    assert not fit.collapsed_
    assert same_partition(fit.predict(X), labels)
    assert fit.log_likelihood_ == pytest.approx(fit.score(X) * 100)
    assert_allclose(fit.means_[:, 10], 5 - 2 * fit.means_[:, 0])
