import itertools
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastmix._core.table import Table
from fastmix.differential import _counting, permutation_test
from fastmix.differential._designs import read_design
from fastmix.differential._null import Null
from tests.reference import differential as reference
from tests.support import around, disguises, seeds, thread_counts

pytestmark = [pytest.mark.kernel, pytest.mark.filterwarnings("ignore:These samples have only")]

ORIENT = {"two-sided": np.abs, "greater": np.positive, "less": np.negative}
alternatives = st.sampled_from(list(ORIENT))
textures = st.sampled_from(["smooth", "tied", "gappy"])


def data(rng, n, p, texture):
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    if texture == "tied":
        X = rng.integers(3, size=(n, p)) * 0.1
    if texture == "gappy":
        X[rng.random((n, p)) < 0.25] = np.nan
    return X


def assert_matches(result, X, y, labelings, kind, s0=0.0, alternative="two-sided", n_classes=2):
    statistics = partial(reference.statistics, X, kind=kind, s0=s0, n_classes=n_classes)
    (t, df), (null, null_df) = statistics([y]), statistics(labelings)
    constant = np.array([len(set(x[~np.isnan(x)])) <= 1 for x in X.T]) & (kind != "signs")
    t[:, constant | (np.nan_to_num(X) == 0).all(axis=0)] = np.nan
    scores = t, null
    if np.isnan(X[:, ~np.isnan(t[0])]).any():
        scores = reference.to_z(t, df, n_classes - 1), reference.to_z(null, null_df, n_classes - 1)
    orient = ORIENT[alternative]
    expected = reference.permutation_pvalues(
        orient(t[0]), orient(null), orient(scores[0][0]), orient(scores[1]), result.exact
    )
    assert_allclose(result.statistic, t[0] ** (1 + (n_classes > 2)), rtol=1e-7, atol=1e-12)
    assert_allclose([result.pvalue, result.pooled_pvalue, result.maxt_pvalue], expected, rtol=1e-12)


def shuffles(rng, n, count):
    return np.array([rng.permutation(n) for _ in range(count)])


@given(
    seeds,
    around(8, 52, 104, least=5),
    around(4, 8, 16, 32),
    st.sampled_from(["welch", "student"]),
    st.sampled_from([0.0, 0.0, 0.3]),
    alternatives,
    textures,
    thread_counts,
)
def test_two_classes(seed, n, p, kind, s0, alternative, texture, n_threads):
    rng = np.random.default_rng(seed)
    X, y = data(rng, n, p, texture), rng.permutation(n) < rng.integers(2, n - 1)
    rows = shuffles(rng, n, rng.integers(1, 20))
    result = permutation_test(
        X, y, statistic=kind, s0=s0, alternative=alternative, permutations=rows, n_threads=n_threads
    )
    assert_matches(result, X, y, y[rows], kind, s0, alternative)


@given(
    seeds, around(52, least=7), around(16), st.integers(3, 5), st.sampled_from([0, 0.3]), textures
)
def test_several_classes(seed, n, p, g, s0, texture):
    rng = np.random.default_rng(seed)
    X, y, rows = data(rng, n, p, texture), np.arange(n) % g, shuffles(rng, n, 9)
    result = permutation_test(X, y, s0=s0, permutations=rows)
    assert_matches(result, X, y, y[rows], "student", s0, n_classes=g)


@given(seeds, around(32, least=6), around(16), st.sampled_from([0, 0.3]), alternatives, textures)
def test_numeric_outcome(seed, n, p, s0, alternative, texture):
    rng = np.random.default_rng(seed)
    X, y, rows = data(rng, n, p, texture), rng.normal(50, 9, n), shuffles(rng, n, 9)
    result = permutation_test(
        X, y, outcome="numeric", s0=s0, alternative=alternative, permutations=rows
    )
    assert_matches(result, X, y, y[rows], "slope", s0, alternative)


@given(seeds, st.integers(2, 5), around(16), st.sampled_from([0, 0.3]), alternatives, textures)
def test_sign_flips_of_one_sample_and_of_pairs(seed, n, p, s0, alternative, texture):
    rng = np.random.default_rng(seed)
    X, signs = data(rng, n, p, texture), np.array(list(itertools.product([-1, 1], repeat=n)))
    options = {"s0": s0, "alternative": alternative}
    assert_matches(permutation_test(X, **options), X, np.ones(n), signs, "signs", **options)
    order = rng.permutation(2 * n)
    both = np.vstack([np.zeros_like(X), X])[order]
    paired = permutation_test(both, order >= n, pairs=order % n, **options)
    assert_matches(paired, X, np.ones(n), signs, "signs", **options)


@given(seeds, st.integers(2, 3), st.booleans(), textures)
def test_enumeration_within_strata(seed, g, has_strata, texture):
    rng = np.random.default_rng(seed)
    X, y = data(rng, 6, 4, texture), np.arange(6) % g
    strata = np.arange(6) // (4 if has_strata else 6)
    distinct = {
        tuple(y[list(row)])
        for row in itertools.permutations(range(6))
        if (strata[list(row)] == strata).all()
    }
    result = permutation_test(X, y, statistic="student", strata=strata)
    assert (result.exact, result.n_permutations) == (True, len(distinct))
    assert_matches(result, X, y, np.array(list(distinct)), "student", n_classes=g)
    assert not (result.pvalue < result.min_pvalue).any()


@given(seeds, around(32, least=6), around(16), textures)
def test_ranks(seed, n, p, texture):
    rng = np.random.default_rng(seed)
    X, y, rows = data(rng, n, p, texture), np.arange(n) % 2, shuffles(rng, n, 9)
    ranks = stats.rankdata(X, axis=0, nan_policy="omit")
    result = permutation_test(X, y, statistic="rank", permutations=rows)
    assert_allclose(
        result.pvalue, permutation_test(ranks, y, statistic="student", permutations=rows).pvalue
    )


def test_rank_tests_are_the_classical_exact_ones():
    X, y = np.random.default_rng(0).normal(size=(8, 20)), np.arange(8) < 3
    ranked = partial(permutation_test, X, statistic="rank")
    assert_allclose(ranked(y).pvalue, stats.mannwhitneyu(X[y], X[~y], method="exact").pvalue)
    assert_allclose(ranked().pvalue, stats.wilcoxon(X, method="exact").pvalue)
    rho = stats.spearmanr(X).statistic[0, 1:]
    assert_allclose(
        ranked(X[:, 0], outcome="numeric").statistic[1:],
        rho * np.sqrt(6 / (1 - rho**2)),
        atol=1e-12,
    )


@pytest.mark.parametrize("kind", ["student", "welch"])
def test_null_from_residuals(kind):
    rng = np.random.default_rng(0)
    y, rows = np.arange(11) % 2, shuffles(rng, 11, 30)
    X = rng.normal(size=(11, 40)) + y[:, None]
    residuals = X - np.array([X[y == k].mean(axis=0) for k in y])
    null = np.abs(reference.statistics(residuals, y[rows], kind)[0])
    result = permutation_test(X, y, statistic=kind, permutations=rows, pool_null="residuals")
    counts = np.array([reference.reaches(null, abs(t)).sum() for t in result.statistic])
    counts += stats.rankdata(-np.abs(result.statistic)).astype(int)
    assert_allclose(result.pooled_pvalue, counts / (40 + null.size))
    plain = permutation_test(X, y, statistic=kind, permutations=rows)
    assert_array_equal([result.pvalue, result.maxt_pvalue], [plain.pvalue, plain.maxt_pvalue])


def all_pvalues(*arguments, **options):
    result = permutation_test(*arguments, **{"n_permutations": 1100, "rng": 0, **options})
    return np.array([result.pvalue, result.pooled_pvalue, result.maxt_pvalue])


def test_many_features_and_relabellings_against_a_matrix_product():
    rng = np.random.default_rng(0)
    y, rows = np.arange(30) < 12, shuffles(rng, 30, 530)
    X = (
        rng.normal(size=(30, 1100))
        + 2 * rng.normal(size=(30, 1))
        + y[:, None] * rng.random(1100) * 3
    )
    r = np.abs(np.vstack([y, y[rows]]) @ stats.zscore(X))
    expected = reference.permutation_pvalues(r[0], r[1:], r[0], r[1:], exact=False)
    assert_allclose(all_pvalues(X, y, statistic="student", permutations=rows), expected, rtol=1e-12)


@pytest.mark.parametrize("texture", ["smooth", "tied", "gappy"])
@pytest.mark.parametrize("y", [np.arange(21) < 8, np.arange(21) % 4, None])
def test_threads_blocks_and_batches_change_nothing(texture, y, monkeypatch):
    X = data(np.random.default_rng(0), 21, 150, texture)
    expected = all_pvalues(X, y, n_threads=1)
    for name, value in {"_BATCH": 77, "_BLOCK": 16, "_PENDING_RUNS": 10}.items():
        monkeypatch.setattr(_counting, name, value)
    assert_array_equal(all_pvalues(X, y, n_threads=2), expected)


def test_offset_scale_and_column_order_change_nothing():
    rng = np.random.default_rng(0)
    X = rng.integers(9, size=(13, 50)).astype(float)
    y = np.arange(13) < 5
    order = rng.permutation(50)
    expected = all_pvalues(X, y)
    for other in (X + 1e8, X * 1e-200, X * 1e200, X * rng.lognormal(0, 9, 50)):
        assert_array_equal(all_pvalues(other, y), expected)
    assert_array_equal(all_pvalues(X[:, order], y), expected[:, order])


def test_any_form_of_the_data_gives_the_same_bits(tmp_path):
    X, y = np.random.default_rng(0).integers(99, size=(13, 37)).astype(float), np.arange(13) < 5
    for other in disguises(X, tmp_path):
        assert_array_equal(all_pvalues(other, y), all_pvalues(X, y))


@pytest.mark.parametrize("kind", ["student", "welch"])
@pytest.mark.parametrize("s0", [0, 0.01])
@pytest.mark.parametrize("gap", [1e2, 1e4, 1e6, 1e9])
def test_a_huge_statistic_still_ties_with_itself(kind, s0, gap):
    y = np.arange(9) < 4
    X = np.random.default_rng(0).normal(size=(9, 40)) + gap * y[:, None]
    for alternative, count in {"two-sided": 1, "less": 126, "greater": 1}.items():
        result = permutation_test(X, y, statistic=kind, s0=s0, alternative=alternative)
        assert_allclose(result.pvalue, count / 126)


def test_random_relabellings_are_uniform():
    X, y = np.random.default_rng(0).normal(size=(20, 30)), np.arange(20) % 2
    for strata in (None, np.arange(20) // 10):
        exact = permutation_test(X, y, strata=strata, n_permutations=10**6)
        sampled = permutation_test(X, y, strata=strata, n_permutations=50_000, rng=0)
        assert exact.exact
        assert not sampled.exact
        assert_allclose(sampled.pvalue, exact.pvalue, atol=0.01)


@pytest.mark.kernel
@pytest.mark.parametrize("s0", [0.0, 0.3])
@pytest.mark.parametrize(
    ("y", "outcome", "statistic"),
    [
        (np.arange(23) < 9, "classes", "welch"),
        (np.arange(23) < 9, "classes", "student"),
        (np.arange(23) % 3, "classes", "student"),
        (np.arange(23) ** 0.5, "numeric", "student"),
        (None, "classes", "student"),
    ],
    ids=range(5),
)
def test_a_neighbour_with_a_gap_changes_no_bit(y, outcome, statistic, s0):
    """Blocks of features can then be cut anywhere."""
    rng = np.random.default_rng(0)
    X, written = rng.normal(size=(23, 8)), np.empty((2, 2, 200, 8))
    design = read_design(Table(X), y, outcome, None, None, statistic)
    null = Null(design, design.form, s0, ranks=False, is_complete=False, gives_z=True)
    batch = null.encode(
        rng.permuted(
            np.tile(design.codes if y is not None else np.arange(23) % 2, (200, 1)), axis=1
        )
    )
    for out, value in zip(written, (0, np.nan), strict=True):
        X[0, 7] = value
        null.statistics(X, batch).write(np.arange(8), *out)
    assert_array_equal(*written[..., :7])


@given(seeds, st.integers(4, 20), st.sampled_from(["i1", "i8", "u2", "u8"]))
def test_the_first_row_that_is_no_permutation_is_named(seed, n, dtype):
    rng = np.random.default_rng(seed)
    rows = rng.permuted(np.tile(np.arange(n), (30, 1)), axis=1)
    for row in rng.integers(30, size=2):
        rows[row, rng.integers(n)] += rng.choice([-n, -1, 1, n])
    wrong = [i for i, row in enumerate(rows) if sorted(row) != list(range(n))] or [0]
    rows[wrong[0], 0] = rows[wrong[0], 1]
    with pytest.raises(ValueError, match=f"Row {wrong[0]} of permutations"):
        permutation_test(rng.normal(size=(n, 2)), np.arange(n) % 2, permutations=rows.astype(dtype))
