import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from fastmix.mixture import GaussianMixture, StudentMixture, fit_columns
from tests.support import around, seeds, thread_counts


@pytest.mark.kernel
@given(
    seeds,
    around(48, 64, least=40),
    around(8),
    st.integers(1, 3),
    st.sampled_from([None, 5, "shared", "separate"]),
    st.booleans(),
    thread_counts,
)
def test_each_column_gets_its_maximum_likelihood_fit(seed, n, p, g, df, tied, n_threads):
    rng, labels = np.random.default_rng(seed), np.arange(n) % g
    X = (rng.standard_t(9, (n, p)) + 12 * labels[:, None]) * rng.lognormal(size=p) + 100
    X[rng.random((n, p)) < 0.1 * (seed % 2)] = np.nan
    fits = fit_columns(
        X, g, df=df, variance="tied" if tied else "separate", rng=0, n_threads=n_threads
    )
    for j, x in enumerate(X.T):
        values, shape = x[x == x, None], {"loc": fits.means[j], "scale": np.sqrt(fits.variances[j])}
        component = stats.norm(**shape) if df is None else stats.t(fits.df[j], **shape)
        joint = np.log(fits.weights[j]) + component.logpdf(values)
        assert fits.log_likelihood[j] == pytest.approx(logsumexp(joint, axis=1).sum())
        assert_array_equal(fits.predict(X)[x == x, j], joint.argmax(axis=1))
        assert_array_equal(fits.sizes[j], np.bincount(joint.argmax(axis=1), minlength=g))
        single = GaussianMixture(g) if df is None else StudentMixture(g, df)
        single.set_params(
            covariance_type="tied" if tied else "full", labels_init=labels[x == x]
        ).fit(values)
        assert fits.log_likelihood[j] > single.log_likelihood_ - 0.01
        assert fits.bic[j] + 2 * fits.log_likelihood[j] == pytest.approx(
            single.n_parameters() * np.log(len(values))
        )


@pytest.mark.parametrize("df", [None, "separate"])
def test_a_bad_feature_gets_a_status_and_harms_no_other(df):
    good = np.random.default_rng(0).normal(size=(20, 11))
    bad = np.c_[np.full(20, 0.1), np.full(20, np.nan), [1, 2, 3] + [np.nan] * 17, np.arange(20) % 2]
    fits = fit_columns(np.c_[bad, good], df=df, rng=0)
    assert fits.status[:4].tolist() == ["constant", "too few values", "too few values", "collapsed"]
    assert_array_equal(fits.means[4:], fit_columns(good, df=df, rng=0, n_threads=1).means)
    assert fits.to_frame().shape == (15, 11 if df is None else 13)


def test_units_change_nothing():
    X = np.random.default_rng(0).normal(size=(60, 9)) + 5 * (np.arange(60) % 2)[:, None]
    expected = fit_columns(X, rng=0)
    for other in (X * 1e-100, X * 1e100, X + 1e8):
        assert_allclose(fit_columns(other, rng=0).weights, expected.weights, atol=1e-3)
    with pytest.raises(ValueError, match="infinity at row 0, column 0"):
        fit_columns(X + np.inf)
