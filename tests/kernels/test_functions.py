import math

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from fastmix._core.moments import Groups, group_moments
from fastmix._kernels import vector_math
from fastmix.differential._designs import ranks_of
from fastmix.differential._tail_area import log_two_tails
from tests.support import around, seeds, thread_counts

pytestmark = pytest.mark.kernel
RNG = np.random.default_rng(0)


def applied(function, values):
    values = np.array(values, float)
    function(values)
    return values


@pytest.mark.parametrize(
    ("ours", "exact", "values"),
    [
        (vector_math.exp, math.exp, np.r_[RNG.uniform(-708, 709, 20_000), RNG.normal(size=20_000)]),
        (
            vector_math.log,
            math.log,
            np.exp(np.r_[RNG.uniform(-700, 700, 20_000), RNG.normal(size=20_000) ** 5 / 9e3]),
        ),
    ],
)
def test_exp_and_log_are_within_two_ulp(ours, exact, values):
    np.testing.assert_array_max_ulp(applied(ours, values), [exact(x) for x in values], maxulp=2)


def test_exp_and_log_at_the_edges():
    assert_array_equal(
        applied(vector_math.exp, [0, -709, -1e300, -np.inf, np.nan]), [1, 0, 0, 0, np.nan]
    )
    assert_array_equal(applied(vector_math.log, [1, np.nan]), [0, np.nan])


@pytest.mark.parametrize("df1", [1, 2, 5, 40])
def test_tail_areas_match_scipy(df1):
    rng = np.random.default_rng(df1)
    t, df = np.exp(rng.uniform(-6, 3, 5003)), np.exp(rng.uniform(0, 16, 5003))
    expected = special.betaincc(df1 / 2, df / 2, df1 * t**2 / (df + df1 * t**2))
    known = expected > 1e-200
    assert_allclose(np.exp(log_two_tails(t, df, df1))[known], expected[known], rtol=2e-8)
    modest = known & (df < 1000)
    assert_allclose(np.exp(log_two_tails(t, df, df1))[modest], expected[modest], rtol=2e-11)


def test_tail_areas_beyond_underflow_and_at_the_edges():
    t, df = np.array([1e9, 1e40]), np.array([200.0, 30.0])
    leading_term = df / 2 * np.log(df / t**2) - np.log(df / 2) - special.betaln(df / 2, 0.5)
    assert_allclose(log_two_tails(t, df, 1), leading_term, rtol=1e-13)
    edges = log_two_tails(np.array([0, np.inf, np.nan, 1]), np.array([3, 3, 3, np.nan]), 1)
    assert_array_equal(np.exp(edges), [1, 0, np.nan, np.nan])


@given(seeds, around(16, 32, 100), around(4, 8))
def test_ranks(seed, n, p):
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((n, p)) < 0.2, np.nan, rng.integers(n, size=(n, p)))
    assert_array_equal(ranks_of(X), stats.rankdata(X, axis=0, nan_policy="omit"))


@given(seeds, around(8, 64, least=3), around(8, 16, 32, 64), thread_counts)
def test_group_moments(seed, n, p, n_threads):
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((n, p)) < 0.2 * (seed % 2), np.nan, rng.normal(size=(n, p)))
    X, codes = np.asarray(X, order="CF"[seed % 3 == 0]), np.arange(n, dtype=np.int32) % 3
    moments = group_moments(X, Groups.by_code(codes, 3), n_threads, counts=True)
    assert moments.has_missing == np.isnan(X).any()
    for k in range(3):
        part = np.ma.masked_invalid(X[codes == k])
        assert_array_equal(moments.counts[k], part.count(axis=0))
        mean = moments.origin + moments.unit * moments.mean[k]
        assert_allclose(mean, part.mean(axis=0).filled(np.nan), atol=1e-14)
        squares = (part.var(axis=0) * part.count(axis=0)).filled(0)
        assert_allclose(moments.squares[k] * moments.unit**2, squares, atol=1e-13)
