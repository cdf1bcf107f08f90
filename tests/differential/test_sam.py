import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastmix.datasets import simulate_study
from fastmix.differential import _order_statistics, sam, t_test
from tests.reference import differential as reference
from tests.support import around, seeds, thread_counts


@pytest.mark.kernel
@given(seeds, st.integers(7, 12), around(16, 32, least=2), st.integers(2, 3), thread_counts)
def test_against_the_definition(seed, n, p, g, n_threads):
    rng = np.random.default_rng(seed)
    y, rows = np.arange(n) % g, np.array([rng.permutation(n) for _ in range(20)])
    X = rng.normal(size=(n, p)) + y[:, None] * rng.normal(size=p) ** 3
    result = sam(X, y, s0=0.2, permutations=rows, n_threads=n_threads)
    values = reference.statistics(X, [y, *y[rows]], "student", 0.2, g)[0]
    expected, pi0, qvalue = reference.sam(values[0], values[1:], exact=False)
    assert_allclose(result.statistic, values[0])
    assert_allclose(result.expected[np.argsort(values[0])], expected, atol=1e-10)
    assert_allclose([result.pi0, *result.qvalue], [pi0, *qvalue])


def test_pairs_are_enumerated():
    X = (
        np.random.default_rng(0).normal(size=(10, 41))
        + (np.arange(10) % 2)[:, None] * np.arange(41) / 9
    )
    signs = 1 - 2 * (np.arange(32)[:, None] >> np.arange(5) & 1)
    null = reference.statistics(X[1::2] - X[::2], signs, "signs", 0.1)[0]
    result = sam(X, np.arange(10) % 2, pairs=np.arange(10) // 2, s0=0.1)
    assert result.exact
    assert_allclose(result.qvalue, reference.sam(null[0], null, exact=True)[2])


@pytest.mark.parametrize("false_count", ["mean", "median"])
def test_the_delta_table_describes_the_lists(false_count):
    study = simulate_study(20, 800, rng=0)
    result = sam(study.X, study.y, false_count=false_count, n_permutations=200, rng=0)
    table = result.delta_table()
    assert (table.cut_lower != -table.cut_upper).any()
    for row in table.itertuples():
        called = result.called(delta=row.delta)
        assert_array_equal(
            called, (result.statistic <= row.cut_lower) | (result.statistic >= row.cut_upper)
        )
        assert called.sum() == row.n_called
        ratio = result.pi0 * row.false_count / max(row.n_called, 1)
        assert row.fdr == pytest.approx(
            np.clip(ratio, result.qvalue.min() * (false_count == "mean"), 1)
        )
        assert (result.qvalue[called] <= row.fdr).all()


def test_median_false_counts():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(9, 60)), np.arange(9) % 2
    rows = np.array([rng.permutation(9) for _ in range(21)])
    null = reference.statistics(X, y[rows], "student", 0.1)[0]
    for row in (
        sam(X, y, s0=0.1, false_count="median", permutations=rows).delta_table().itertuples()
    ):
        beyond = reference.reaches(null, row.cut_upper) | reference.reaches(-null, -row.cut_lower)
        assert row.false_count == np.median(beyond.sum(axis=1))


def test_a_lone_strong_gene_is_called():
    X, y = np.random.default_rng(0).normal(size=(16, 2000)), np.arange(16) % 2
    X[:, 7] += 8 * y
    assert sam(X, y, rng=0).called(fdr=0.05)[7]


def test_few_genes_take_the_fifth_percentile():
    X, y = np.random.default_rng(0).normal(size=(8, 499)), np.arange(8) % 2
    errors = t_test(X, y, statistic="student").standard_error
    assert sam(X, y).s0 == pytest.approx(np.percentile(errors, 5))


def test_threads_and_batches_change_nothing_with_missing_values(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((12, 700)) < 0.45, np.nan, rng.normal(size=(12, 700)))
    y = np.arange(12) % 2
    one, two = (sam(X, y, n_permutations=99, rng=0, n_threads=k) for k in (1, 2))
    assert_array_equal([one.expected, one.qvalue], [two.expected, two.qvalue])
    assert_array_equal(np.isnan(one.qvalue), one.status != "ok")
    monkeypatch.setattr(_order_statistics, "_HELD_VALUES", 1)
    assert_allclose(sam(X, y, n_permutations=99, rng=0).qvalue, one.qvalue)


def test_infinite_statistics_and_no_usable_gene():
    X = np.c_[np.random.default_rng(0).normal(size=(10, 30)), np.arange(10) % 2, np.arange(10) // 5]
    result = sam(X, np.arange(10) % 2, s0=0)
    assert result.called(fdr=0.05)[30]
    assert np.isfinite([result.expected, result.qvalue]).all()
    assert sam(np.zeros((10, 3)), np.arange(10) % 2).delta_table().n_called.sum() == 0
