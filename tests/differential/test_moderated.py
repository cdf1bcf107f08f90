import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastmix.differential import moderated_t, t_test
from tests.reference.differential import least_squares
from tests.support import around, at_most, seeds, thread_counts


@pytest.mark.kernel
@given(
    seeds, around(8, 32, least=2), st.integers(2, 4), st.booleans(), st.booleans(), thread_counts
)
def test_linear_models(seed, p, g, blocked, has_contrast, n_threads):
    rng, n = np.random.default_rng(seed), 6 * g
    X, covariates = rng.normal(size=(n, p)) * rng.lognormal(size=p), rng.normal(size=(n, seed % 3))
    X[:, 2:][rng.random((n, p - 2)) < 0.4 * (seed % 2)] = np.nan
    y, block = np.arange(n) % g, np.arange(n) // (g if blocked else n)
    design = np.c_[np.eye(6)[block], covariates, np.eye(g)[y][:, 1:]]
    n_tested = 1 if has_contrast else g - 1
    result = moderated_t(
        X,
        y,
        covariates=covariates if seed % 3 else None,
        pairs=block if blocked else None,
        contrast={g - 1: 1, 0: -1} if has_contrast else None,
        n_threads=n_threads,
    )
    estimate, error, tested, variance, df = np.array(
        [least_squares(x, design, n_tested) for x in X.T]
    ).T
    assert_allclose(result.variance, variance, rtol=1e-6)
    weight = df / (df + result.df_prior)
    posterior = weight * np.nan_to_num(variance) + (1 - weight) * result.variance_prior
    expected = estimate / error / np.sqrt(posterior) if n_tested == 1 else tested / posterior
    assert_allclose(result.statistic, expected, rtol=1e-6)
    assert_array_equal(result.status == "ok", ~np.isnan(expected))


def formula_data():
    """Deterministic, so that R can make the same: see `LIMMA`."""
    i, j = np.arange(1, 13)[:, None], np.arange(1, 201)
    X = np.sin(i * i * j + j * j) * np.exp(np.cos(7 * j) - j / 200) + j / 20
    return np.where((i * 7 + j * j) % 11 == 0, np.nan, X), np.arange(12)


# i <- 1:12; j <- 1:200; k <- i - 1
# X <- outer(j, i, function(j, i) ifelse((i * 7 + j * j) %% 11 == 0, NA,
#     sin(i * i * j + j * j) * exp(cos(7 * j) - j / 200) + j / 20))
# f <- eBayes(lmFit(X, model.matrix(FORMULA)), trend = TREND); last <- ncol(f$t)
# c(f$df.prior, f$s2.prior[1], f$t[5, last], f$p.value[5, last])
LIMMA = {
    "~ I(k %% 2)": [1.601419795, 0.08416825501, -0.7409236144, 0.4748313832],
    "~ sqrt(k) + I(k %% 2), trend": [1.721110061, 0.2161419551, -0.7391038179, 0.4773107578],
    "~ factor(k %/% 2) + I(k %% 2)": [1.677817417, 0.08469078831, -0.5763478068, 0.5864813571],
    "~ factor(k %% 3) + k": [1.607517287, 0.08845187496, 0.05142521589, 0.9601602405],
    "~ 1": [1.624584455, 0.08895800065, 1.91712244, 0.0801221021],
}


@pytest.mark.parametrize("formula", LIMMA)
def test_agrees_with_limma(formula):
    X, k = formula_data()
    result = {
        "~ I(k %% 2)": lambda: moderated_t(X, k % 2),
        "~ sqrt(k) + I(k %% 2), trend": lambda: moderated_t(
            X, k % 2, covariates=np.sqrt(k), trend=True
        ),
        "~ factor(k %/% 2) + I(k %% 2)": lambda: moderated_t(X, k % 2, pairs=k // 2),
        "~ factor(k %% 3) + k": lambda: moderated_t(
            X, k, outcome="numeric", covariates=(k % 3).astype(str)
        ),
        "~ 1": lambda: moderated_t(X),
    }[formula]()
    found = [
        result.df_prior,
        np.ravel(result.variance_prior)[0],
        result.statistic[4],
        result.pvalue[4],
    ]
    assert_allclose(found, LIMMA[formula], rtol=1e-7)


def test_covariates_in_any_container():
    X, k = formula_data()
    columns = {"age": np.sqrt(k), "site": np.array(list("xyz"))[k % 3].tolist(), "smokes": k > 7}
    expected = moderated_t(
        X, k % 2, covariates=np.c_[np.sqrt(k), k % 3 == 1, k % 3 == 2, k > 7]
    ).pvalue
    repeated = pd.DataFrame(columns).assign(again=np.sqrt(k) * 1e9, same=1.0)
    for covariates in (columns, pd.DataFrame(columns), pl.DataFrame(columns), repeated):
        assert_allclose(moderated_t(X, k % 2, covariates=covariates).pvalue, expected, rtol=1e-8)


def test_a_weighted_contrast():
    X, k = formula_data()
    result = moderated_t(X, np.array(list("abc"))[k % 3], contrast=[-0.5, -0.5, 1])
    assert result.direction == "c - 0.5 a - 0.5 b"
    assert_allclose(result.difference, [-0.5, -0.5, 1] @ result.mean, atol=1e-12)


def test_one_feature_is_students_t_and_equal_variances_have_infinite_prior_df():
    x, y = np.random.default_rng(0).normal(size=(8, 1)), np.arange(8) % 2
    assert_allclose(moderated_t(x, y).pvalue, t_test(x, y, statistic="student").pvalue)
    assert moderated_t(x + np.arange(50), y).df_prior == np.inf


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scale_changes_nothing(scale):
    X, k = formula_data()
    assert_allclose(moderated_t(X * scale, k % 2).pvalue, moderated_t(X, k % 2).pvalue, rtol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": np.arange(12) % 2}, "determined by the covariates"),
        ({"pairs": np.arange(12) % 2}, "determined by the covariates or pairs"),
        ({"covariates": np.eye(12)[:, 2:]}, "uses up all 12 samples"),
        ({"covariates": [np.nan] * 12}, r"covariates\[0\] is nan at position 0"),
        ({"contrast": [1, 1]}, "sum to zero"),
        ({"contrast": ("a", "b")}, "label: weight"),
        ({"contrast": {5: 1, 0: -1}}, "contrast=5 is not among"),
    ],
)
def test_impossible_models_are_refused(options, message):
    X, k = formula_data()
    with pytest.raises(ValueError, match=message):
        moderated_t(X, k % 2, **options)


def test_gaps_in_small_classes_do_not_inflate_calls_on_noise():
    rng, y, n_trials, n_calling = np.random.default_rng(0), np.arange(6) < 3, 800, 0
    for _ in range(n_trials):
        X = rng.normal(size=(6, 2000)) * np.sqrt(8 / rng.chisquare(8, 2000))
        X[rng.random(X.shape) < rng.uniform(0, 0.4, 2000)] = np.nan
        n_calling += moderated_t(X, y).called(fdr=0.05).any()
    assert at_most(n_calling / n_trials, 0.05, n_trials)
