import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastmix.differential import t_test
from tests.support import around, seeds, thread_counts

alternatives = st.sampled_from(["two-sided", "greater", "less"])


def assert_agrees(ours, theirs):
    assert_allclose(
        [ours.statistic, ours.pvalue, ours.df], np.broadcast_arrays(*theirs, theirs.df), rtol=1e-9
    )
    assert_allclose(ours.confidence_interval(0.9), theirs.confidence_interval(0.9), rtol=1e-8)


@pytest.mark.kernel
@given(seeds, around(16, least=4), around(8, 32, 64), st.booleans(), alternatives, thread_counts)
def test_t_tests_match_scipy(seed, n, p, pooled, alternative, n_threads):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n, p))
    b[3:][rng.random((n - 3, p)) < 0.2 * (seed % 2)] = np.nan
    X, y = np.vstack([a, b]), np.repeat(["a", "b"], n)
    ours = {"alternative": alternative, "n_threads": n_threads}
    theirs = {"alternative": alternative, "nan_policy": "omit"}
    kind = "student" if pooled else "welch"
    assert_agrees(
        t_test(X, y, statistic=kind, **ours), stats.ttest_ind(b, a, equal_var=pooled, **theirs)
    )
    assert_agrees(t_test(X, y, pairs=np.arange(2 * n) % n, **ours), stats.ttest_rel(b, a, **theirs))
    assert_agrees(t_test(b, **ours), stats.ttest_1samp(b, 0, **theirs))


def test_f_and_slope_match_scipy():
    rng = np.random.default_rng(0)
    X, age = rng.normal(size=(21, 40)), rng.normal(50, 9, 21)
    X[6:][rng.random((15, 40)) < 0.2] = np.nan
    result = t_test(X, np.arange(21) % 3)
    expected = stats.f_oneway(*(X[k::3] for k in range(3)), nan_policy="omit")
    assert_allclose([result.statistic, result.pvalue], expected, rtol=1e-10)
    assert_allclose(
        result.difference, np.ptp([np.nanmean(X[k::3], axis=0) for k in range(3)], axis=0)
    )
    assert_allclose(result.z, stats.norm.isf(result.pvalue), rtol=1e-8)
    result = t_test(X, age, outcome="numeric")
    fits = [stats.linregress(age[x == x], x[x == x]) for x in X.T]
    expected = [(fit.slope, fit.stderr, fit.pvalue) for fit in fits]
    assert_allclose(
        np.c_[result.difference, result.standard_error, result.pvalue], expected, rtol=1e-10
    )


def test_z_stays_finite_and_ordered_where_p_underflows():
    y = np.arange(400) % 2
    result = t_test(
        np.random.default_rng(0).normal(size=(400, 1)) + y[:, None] * [0.1, -1e2, 1e3, 1e4], y
    )
    assert result.z[0] == pytest.approx(
        stats.norm.isf(result.pvalue[0] / 2) * np.sign(result.statistic[0])
    )
    assert_array_equal(result.pvalue[1:], 0)
    assert 38 < -result.z[1] < result.z[2] < result.z[3] < 100


def test_each_feature_gets_its_status():
    nan = np.nan
    X = np.array(
        [[1, 2, 3, 5, 6, 8], [4] * 6, [1, 2, 3, nan, nan, nan], [1, nan, nan, 4, 5, 7], [nan] * 6]
    ).T
    table = t_test(X, list("aaabbb")).to_frame()
    assert table.status.tolist() == [
        "ok",
        "constant",
        "absent in a class",
        "too few values",
        "too few values",
    ]
    assert table.loc[2, ["n_a", "n_b", "mean_a"]].tolist() == [3, 0, 2]
    assert table.pvalue.isna().tolist() == [False, True, True, True, True]
    assert table.fdr_from_guarded_pvalue[0] == table.pvalue[0]
    assert t_test(X, list("aaabbb"), statistic="student").status[3] == "ok"
    assert t_test(X, list("aaabbb"), pairs=[0, 1, 2] * 2).status.tolist() == table.status.tolist()


def test_fold_change_and_its_filter():
    X = np.array([[1, 1.01, 0.99, 4, 4.01, 3.99], [1, 1.01, 0.99, 0.5, 0.51, 0.49]]).T
    result = t_test(X, list("aaabbb"))
    assert_allclose(result.fold_change(), [8, 0.5**0.5])
    assert result.called(fdr=0.05).tolist() == [True, True]
    assert result.called(fdr=0.05, min_difference=1).tolist() == [True, False]


def test_intervals_have_their_coverage():
    rng, y = np.random.default_rng(0), np.arange(20) >= 8
    X = rng.normal(size=(20, 20_000)) * np.where(y, 1, 3)[:, None] + 2 * y[:, None]
    lower, upper = t_test(X, y).confidence_interval()
    assert np.mean((lower <= 2) & (upper >= 2)) == pytest.approx(0.95, abs=0.006)


def test_the_guard_tames_welchs_far_tail_and_spares_equal_classes():
    X = np.random.default_rng(0).normal(size=(20, 300_000))
    unequal, equal = t_test(X, np.arange(20) < 5), t_test(X, np.arange(20) < 10)
    assert np.mean(unequal.guarded_pvalue < 1e-4) <= 1e-4 < np.mean(unequal.pvalue < 1e-4) / 2
    assert (unequal.fdr_source, equal.fdr_source) == ("guarded_pvalue", "pvalue")
