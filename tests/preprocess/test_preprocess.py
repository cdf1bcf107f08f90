import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import impute
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from fastmix import preprocess as pre
from fastmix.classify import ShrunkenCentroids
from fastmix.preprocess import _impute
from fastmix.validation import estimate_error
from tests.reference import survival as reference
from tests.support import around, disguises, seeds, standardised, thread_counts

TRANSFORMERS = [
    pre.Standardizer(),
    pre.GeneralizedLog(),
    pre.GeneFilter(n_top=5, floor=3),
    pre.KNNImputer(),
    pre.QuantileNormalizer(),
]
FUNCTIONS = [
    pre.log_ratio,
    pre.log_cpm,
    pre.glog,
    pre.standardize,
    pre.filter_genes,
    pre.knn_impute,
]


@pytest.fixture
def counts():
    return np.random.default_rng(0).integers(1, 100, (12, 30)).astype(float)


@pytest.mark.kernel
@given(
    seeds,
    st.integers(1, 9),
    around(6, 16, 32),
    st.integers(1, 12),
    st.floats(0, 0.6),
    thread_counts,
)
def test_imputation_is_the_literal_one(seed, n, p, k, share, n_threads):
    rng = np.random.default_rng(seed)
    X = rng.normal(1e4, 1, (n, p))
    X[:, 1:][rng.random((n, p - 1)) < share] = np.nan
    assert_allclose(pre.knn_impute(X, k, n_threads=n_threads), reference.knn_impute(X, k), 1e-12)


@pytest.mark.kernel
@pytest.mark.parametrize("kind", ["many genes", "wide scales", "near copies", "tiny"])
def test_the_single_precision_screen_loses_no_neighbour(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 8300 if kind == "many genes" else 400))
    if kind == "wide scales":
        X *= 10.0 ** rng.integers(-12, 12, X.shape[1])
    if kind == "near copies":
        X = X[:, :4].repeat(100, axis=1) + 1e-9 * X
    n_gappy = 2400 // X.shape[1] * 5 + 2
    X[:, -n_gappy:][rng.random((12, n_gappy)) < 0.2] = np.nan
    scale = 2.0**-700 if kind == "tiny" else 1
    assert_allclose(pre.knn_impute(X * scale, 3) / scale, reference.knn_impute(X, 3), 1e-13)


def test_imputation_matches_scikit_learn_on_the_transpose():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((30, 500)) < 0.1, np.nan, rng.normal(size=(30, 500)))
    assert_allclose(pre.knn_impute(X), impute.KNNImputer(n_neighbors=10).fit_transform(X.T).T)


def test_formulas(counts):
    X, beta = counts, counts / 100
    assert_allclose(pre.log_ratio(X, X[::-1]), np.log2(X / X[::-1]))
    assert_allclose(pre.log_cpm(X), np.log2((X + 0.5) / (X.sum(1, keepdims=True) + 1) * 1e6))
    assert_allclose(pre.m_values(beta), np.log2(beta / (1 - beta)))
    assert_allclose(pre.m_values(X, X[::-1]), np.log2((X + 1) / (X[::-1] + 1)))
    assert_allclose(pre.glog(X - 50, 7), np.log(X - 50 + np.hypot(X - 50, 7)))
    for by, axes in {"samples": [1], "genes": [0], "both": [1, 0]}.items():
        assert_allclose(pre.standardize(X, by=by), standardised(X, *axes), atol=1e-12)
    groups = list("cab") * 4
    expected = pd.DataFrame(X).groupby(np.array(groups), sort=False).mean()
    assert_allclose(pre.average_replicates(X, groups), expected)


@pytest.mark.parametrize("bad", [0, -1])
def test_a_plain_log_points_to_glog(counts, bad):
    counts[3, 4] = bad
    with pytest.raises(ValueError, match=r"row 3, column 4.*glog"):
        pre.log_ratio(counts)


def test_glog_finds_the_ratio_of_additive_to_multiplicative_noise():
    rng, shape = np.random.default_rng(0), (20, 3000)
    X = rng.lognormal(5, 2, 3000) * rng.lognormal(0, 0.1, shape) + rng.normal(0, 20, shape)
    assert pre.GeneralizedLog().fit(X).c_ == pytest.approx(200, rel=0.15)


def test_each_filter():
    X = pd.DataFrame(
        {"flat": [5, 5, 5], "low": [1, 2, 9], "wide": [20, 90, 900], "gap": [50, None, 60]}
    )

    def kept(**options):
        return list(pre.filter_genes(X, **options))

    assert kept() == ["low", "wide", "gap"]
    assert kept(floor=10) == kept(min_range=8) == kept(min_variance=30) == ["wide", "gap"]
    assert kept(min_fold=5) == kept(max_missing=0.2) == kept(ceiling=40) == ["low", "wide"]
    assert kept(n_top=1) == ["wide"]


def test_quantiles_with_ties_and_gaps():
    model = pre.QuantileNormalizer().fit([[1, 3, 2], [6, 4, 8]])
    assert model.quantiles_.tolist() == [2.5, 4, 5.5]
    new = [[9, 0, 1], [7, 7, 0], [np.nan, 2, 1]]
    assert_allclose(model.transform(new), [[5.5, 2.5, 4], [4.75, 4.75, 2.5], [np.nan, 5.5, 2.5]])


@pytest.mark.parametrize("model", TRANSFORMERS, ids=repr)
def test_transformers_treat_each_new_sample_alone_and_keep_names(model, counts):
    counts[[1, 9, 10], [2, 5, 5]] = np.nan
    X = pd.DataFrame(counts, list("abcdefghijkl")).add_prefix("gene")
    model, before = clone(model).fit(X[:8]), X.copy()
    together = model.transform(X[8:])
    assert list(together.index) == list("ijkl")
    assert list(together) == list(model.get_feature_names_out())
    assert_allclose(model.transform(X.iloc[9:10, ::-1]), together[1:2])
    assert X.equals(before)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_any_form_of_X_gives_one_result_and_infinity_is_refused(function, counts, tmp_path):
    expected = function(counts)
    for form in disguises(counts, tmp_path):
        assert_allclose(np.asarray(function(form)), expected, atol=1e-10)
    counts[2, 3] = np.inf
    with pytest.raises(ValueError, match="inf"):
        function(counts)


@pytest.fixture
def joined():
    rng = np.random.default_rng(0)
    first = pd.DataFrame(rng.normal(size=(30, 210))).add_prefix("g")
    second = pd.DataFrame(rng.normal(rng.normal(3, 1, 200), 2, (40, 200))).add_prefix("g")
    return pre.join_studies({"Oslo": first, "Lima": second.iloc[:, ::-1]}).reset_index(drop=True)


def test_batches_end_with_one_mean_and_spread(joined):
    adjusted = pre.BatchAdjuster("batch").fit_transform(joined)
    assert list(adjusted) == [f"g{j}" for j in range(200)]
    by_batch = adjusted.groupby(joined.batch)
    assert np.abs(np.diff(by_batch.mean(), axis=0)).mean() < 0.25
    assert_allclose(*by_batch.std().mean(axis=1), rtol=0.05)
    assert_allclose(
        pre.BatchAdjuster().fit_transform(joined.iloc[:, :-1], batch=joined.batch), adjusted
    )
    with pytest.raises(ValueError, match="Pune"):
        pre.BatchAdjuster("batch").fit(joined).transform(joined.assign(batch="Pune"))


def test_batch_adjustment_inside_cross_validation(joined):
    y = np.arange(70) % 2
    joined.iloc[:, :20] += 2.0 * y[:, None]
    pipeline = make_pipeline(pre.BatchAdjuster("batch"), ShrunkenCentroids())
    assert estimate_error(pipeline, joined, y, rng=0).error < 0.1


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_standardising_refuses_what_it_cannot_square(counts, unit):
    with pytest.raises(ValueError, match="Rescale"):
        pre.standardize(counts * unit)


@pytest.mark.kernel
@given(seeds, around(2, 8, 16), st.floats(0, 0.7), st.sampled_from([0, 1e8]))
def test_standardising_samples_is_the_literal_formula(seed, p, share, shift):
    rng = np.random.default_rng(seed)
    X = rng.integers(-3, 3, (6, p)) / 4
    X[rng.random(X.shape) < share] = np.nan
    expected = X.copy()
    for row, has in zip(expected, ~np.isnan(X), strict=True):
        values = row[has]
        row[has] = (values - values.mean()) / values.std(ddof=1) if len(set(values)) > 1 else 0
    assert_allclose(pre.standardize(X + shift, by="samples"), expected, atol=1e-12)


@pytest.mark.parametrize("extreme", [1e-300, 1e-160, 1e300])
def test_a_ratio_outside_the_range_of_floats_is_refused(extreme):
    with pytest.raises(ValueError, match="Rescale"):
        pre.log_ratio([[extreme]], [[1 / extreme]])


def test_a_share_of_the_library_outside_the_range_of_floats_is_refused():
    with pytest.raises(ValueError, match="Rescale"):
        pre.log_cpm([[1e-300, 1e300]], prior_count=0)


@pytest.mark.kernel
@pytest.mark.parametrize(("n_threads", "held"), [(1, 2**20), (2, 2**20), (5, 2**20), (2, 1)])
@pytest.mark.parametrize("share", [0.03, 0.3])
def test_neighbours_found_from_either_side_are_the_literal_ones(
    n_threads, held, share, monkeypatch
):
    monkeypatch.setattr(_impute, "_HELD_NEIGHBOURS", held)
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (16, 1001)).astype(float)  # many distances tie
    X[rng.random(X.shape) < share] = np.nan
    assert_allclose(pre.knn_impute(X, 7, n_threads=n_threads), reference.knn_impute(X, 7), 1e-13)
