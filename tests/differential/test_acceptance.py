"""Known answers: multtest, limma, samr and qvalue on the brca data, and awkward inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastmix.differential import moderated_t, permutation_test, sam, t_test
from fastmix.fdr import adjust, local_fdr, qvalue
from tests.support import standardised

pytestmark = pytest.mark.filterwarnings("ignore:These samples have only")


@pytest.fixture(scope="module")
def brca(public):
    return standardised(np.log2(public("brca").X), 1), public("brca").y


@pytest.fixture(scope="module")
def brca_pvalues(brca):
    return t_test(*brca, statistic="student").pvalue


def test_brca_exact_permutation_test(brca):
    result = permutation_test(*brca, statistic="student")
    assert (result.exact, result.n_permutations) == (True, 6435)
    assert [np.sum(result.pvalue <= level) for level in (0.001, 0.01)] == [54, 255]
    assert [np.sum(result.maxt_pvalue <= level) for level in (0.05, 0.1)] == [3, 5]
    assert result.statistic[2803] == pytest.approx(-7.25042224, abs=1e-8)
    assert result.maxt_pvalue[2803] == 105 / 6435


def test_brca_adjusted_pvalues(brca_pvalues):
    assert [np.sum(adjust(brca_pvalues, method) <= 0.05) for method in ("bonferroni", "bh")] == [
        3,
        46,
    ]
    result = qvalue(brca_pvalues)
    assert result.called(fdr=0.05).sum() == 128
    assert result.pi0 == pytest.approx(0.6267, abs=5e-5)


def test_brca_moderated_t(brca):
    result = moderated_t(*brca)
    assert_allclose([result.df_prior, result.variance_prior], [5.97624698, 0.239274742], rtol=1e-8)
    assert result.called(fdr=0.05).sum() == 87


@pytest.mark.parametrize("seed", range(5))
def test_brca_sam(brca, seed):
    result = sam(*brca, false_count="median", rng=seed)
    assert result.s0 == pytest.approx(0.18270739, abs=1e-8)
    assert 0.70 <= result.pi0 <= 0.73
    assert 160 <= result.called(fdr=0.05).sum() <= 215


def test_brca_local_fdr(brca_pvalues):
    result = local_fdr(brca_pvalues)
    assert_allclose(
        [result.pi0, *result.means, *result.variances], [0.651, 1.487, 0.938], atol=1e-3
    )
    rates = [result.error_rates(lfdr=c0) for c0 in (0.1, 0.2, 0.3, 0.4, 0.5)]
    assert_allclose([rate.n_called for rate in rates], [143, 338, 539, 743, 976], rtol=0.01)
    assert_allclose([rate.fdr for rate in rates], [0.06, 0.11, 0.16, 0.21, 0.27], atol=0.005)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (1e-300, 1 - 1e-16), (1e-12, 1 - 1e-9)])
def test_brca_extreme_pvalues_do_not_capture_f1(brca_pvalues, low, high):
    plain, result = local_fdr(brca_pvalues), local_fdr(np.r_[[low] * 20, [high] * 20, brca_pvalues])
    assert_allclose([result.means, result.variances], [plain.means, plain.variances], atol=0.01)
    assert_array_equal(result.called(lfdr=0.2)[:40], np.arange(40) < 20)


def one_gene(first, second, **options):
    y = np.repeat([0, 1], [len(first), len(second)])
    return permutation_test(np.r_[first, second][:, None], y, statistic="student", **options)


@pytest.mark.parametrize(
    ("first", "second", "pvalue"),
    [([0.1, 0.2, 0.3], [0.1, 0.2, 0.4], 1), ([1, 2], [3, 4, 20], 0.5), ([2, 2, 2], [7, 7, 7], 0.1)],
)
def test_small_exact_tests(first, second, pvalue):
    result = one_gene(first, second)
    assert [*result.pvalue, *result.pooled_pvalue, *result.maxt_pvalue] == [pvalue] * 3


def test_perfect_separation_has_infinite_t():
    result = one_gene([2, 2, 2], [7, 7, 7])
    assert (result.statistic[0], result.status[0]) == (np.inf, "ok")


def test_few_random_permutations_cannot_give_a_small_p():
    assert one_gene(np.arange(1, 11), np.arange(101, 111), n_permutations=9, rng=0).pvalue >= 0.1


@pytest.mark.parametrize(
    ("test", "options", "fields"),
    [
        (
            permutation_test,
            {"statistic": "student"},
            ["pvalue", "pooled_pvalue", "maxt_pvalue", "fdr"],
        ),
        (t_test, {}, ["pvalue", "fdr"]),
        (moderated_t, {}, ["pvalue", "fdr"]),
        (sam, {}, ["statistic", "qvalue"]),
    ],
)
def test_a_constant_gene_is_left_out_of_everything(test, options, fields):
    X, y = np.random.default_rng(0).normal(size=(7, 600)), np.arange(7) < 3
    without, result = test(X, y, **options), test(np.c_[np.full(7, 0.1), X], y, **options)
    assert result.status[0] == "constant"
    for field in fields:
        assert_allclose(getattr(result, field), np.r_[np.nan, getattr(without, field)], rtol=1e-12)


def test_four_pairs():
    X = np.array([10, 11, 20, 21.2, 30, 30.9, 40, 41.1])[:, None]
    result = permutation_test(X, [0, 1] * 4, pairs=np.arange(8) // 2)
    assert (result.n_permutations, result.exact, result.pvalue[0]) == (16, True, 0.125)


def test_three_against_three_points_to_moderated_t():
    with pytest.warns(UserWarning, match=r"smallest attainable p-value is 0\.1\. moderated_t"):
        result = one_gene([1, 2, 3], [5, 6, 8])
    assert result.min_pvalue == 0.1
    assert "moderated_t" in repr(result)


@pytest.mark.parametrize("false_count", ["mean", "median"])
@pytest.mark.parametrize("n_changed", [0, 30])
def test_sam_where_most_genes_are_zero(false_count, n_changed):
    X = np.zeros((10, 1000))
    X[:, :200] = np.random.default_rng(0).poisson(2, (10, 200))
    X[5:, :n_changed] += 9
    result = sam(X, ["wt"] * 5 + ["ko"] * 5, false_count=false_count)
    assert result.direction == "wt - ko"
    assert result.called(fdr=0.05)[:n_changed].all()
    assert not result.called(delta=1e3).any()
    assert result.delta_table().n_called.max() <= 200
    for level in (0.01, 0.05, 0.5):
        assert_array_equal(result.called(fdr=level), result.qvalue <= level)
