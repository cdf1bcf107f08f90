import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import LeaveOneOut, ShuffleSplit, StratifiedKFold

from fastmix._core import moments
from fastmix.classify import ShrunkenCentroids, ShrunkenCentroidsCV, _shrinkage
from tests.reference.centroids import shrunken_centroids
from tests.support import around, disguises, seeds, thread_counts


def classes(seed, n, p, g):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % g
    return rng.normal(size=(n, p)) * rng.lognormal(size=p) + rng.normal(size=(g, p))[y], y


@pytest.mark.kernel
@given(
    seeds,
    around(32, least=7),
    around(8, 32, 512),
    st.integers(2, 6),
    st.floats(0, 3),
    thread_counts,
)
def test_one_fit(seed, n, p, g, threshold, n_threads):
    X, y = classes(seed, n, p, g)
    priors = np.random.default_rng(seed).dirichlet(np.ones(g)) if seed % 2 else None
    hard, theta = seed % 3 == 0, 0.9 ** (np.arange(g) * (seed % 5))
    options = {"priors": priors, "thresholding": "hard" if hard else "soft", "class_scale": theta}
    model = ShrunkenCentroids(threshold, n_threads=n_threads, **options).fit(X, y)
    shrunken, probabilities = shrunken_centroids(X, y, threshold, X / 3, priors, hard, theta)
    assert_allclose(model.shrunken_offsets_, shrunken, atol=1e-11)
    assert_allclose(model.predict_proba(X / 3), probabilities, atol=1e-10)
    assert_array_equal(model.support_, shrunken.any(axis=0))


@pytest.mark.kernel
@given(
    seeds,
    around(16, 32, least=12),
    around(8, 64),
    st.integers(2, 4),
    st.integers(1, 9),
    thread_counts,
)
def test_the_path(seed, n, p, g, n_thresholds, n_threads):
    X, y = classes(seed, n, p, g)
    splits, priors = list(StratifiedKFold(2 + seed % 2).split(X, y)), np.arange(1, g + 1)
    thresholds = np.random.default_rng(seed).uniform(0, 3, n_thresholds)
    hard = seed % 3 == 0
    options = {"priors": priors, "thresholding": "hard" if hard else "soft"}
    model = ShrunkenCentroidsCV(thresholds, splits, n_threads=n_threads, **options).fit(X, y)
    wrong = np.zeros((n_thresholds, n))
    for t, threshold in enumerate(thresholds):
        for train, test in splits:
            probabilities = shrunken_centroids(
                X[train], y[train], threshold, X[test], priors, hard
            )[1]
            wrong[t, test] = probabilities.argmax(axis=1) != y[test]
        assert model.n_selected_[t] == shrunken_centroids(X, y, threshold, X)[0].any(axis=0).sum()
    assert_allclose(model.cv_error_, wrong.mean(axis=1))
    assert_allclose(model.cv_class_error_.T, [wrong[:, y == k].mean(axis=1) for k in range(g)])
    assert model.threshold_ == thresholds[wrong.sum(axis=1) == wrong.sum(axis=1).min()].max()
    refitted = ShrunkenCentroids(model.threshold_, **options).fit(X, y)
    assert_array_equal(model.predict_proba(X), refitted.predict_proba(X))


def test_srbct(public):
    study = public("srbct")
    X, y = study.X[study.train], study.y[study.train]
    model = ShrunkenCentroids(4.34).fit(X, y)
    test = study.test[study.y[study.test] != "non-SRBCT"]
    assert (model.support_.sum(), len(X), len(test)) == (43, 63, 20)
    assert model.score(X, y) == model.score(study.X[test], study.y[test]) == 1
    assert [ShrunkenCentroids(t).fit(X, y).support_.sum() for t in (4.0, 4.5)] == [65, 37]
    assert_allclose([model.s0_, np.abs(model.offsets_).max()], [0.54951355, 7.59451759], atol=1e-8)
    assert model.classes_.tolist() == ["BL", "EWS", "NB", "RMS"]
    expected = [[0.138042723, 0.085650014, 0.080098589, 0.696208674]]
    assert_allclose(model.predict_proba(study.X[[63]]), expected, atol=1e-9)


def test_leukemia(public):
    study = public("leukemia")
    model = ShrunkenCentroids(4.9).fit(study.X[study.train], study.y[study.train])
    wrong = model.predict(study.X) != study.y
    assert (model.support_.sum(), wrong[study.train].sum(), wrong[study.test].sum()) == (21, 1, 2)


@pytest.mark.parametrize(
    "model", [ShrunkenCentroids(), ShrunkenCentroids(99), ShrunkenCentroidsCV()]
)
@pytest.mark.parametrize("n_varying", [0, 3])
def test_constant_columns_and_a_class_of_one(model, n_varying):
    y = np.array([0] * 6 + [1] * 5 + [2])
    X = np.c_[np.random.default_rng(0).normal(size=(12, n_varying)), y, np.full((12, 40), 0.1)]
    probabilities = model.fit(X, y).predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.predict(X), probabilities.argmax(axis=1))
    assert not model.support_[-40:].any()


def test_offset_scale_and_form_change_nothing(tmp_path):
    X, y = classes(0, 21, 37, 3)
    X = np.abs(X * 3).round().clip(0, 99)

    def fitted(values):
        model = ShrunkenCentroidsCV(random_state=0).fit(values, y)
        return np.r_[model.cv_error_[:-1], model.predict_proba(values).ravel()]

    for other in disguises(X, tmp_path):
        assert_array_equal(fitted(other), fitted(X))
    for other in (X + 1e8, X * 1e-200, X * 1e200, X[:, ::-1]):
        assert_allclose(fitted(other), fitted(X), atol=1e-7)


@pytest.mark.parametrize(
    "cv", [LeaveOneOut(), ShuffleSplit(3, test_size=0.9, random_state=0), 1000]
)
def test_splitters_and_folds_in_several_passes(cv, monkeypatch):
    X, y = classes(0, 300, 9, 3)
    expected = ShrunkenCentroidsCV(cv=cv).fit(X, y).path_table()
    monkeypatch.setattr(moments, "_HELD_MOMENTS", 1)
    monkeypatch.setattr(_shrinkage, "_HELD_SCORES", 1)
    pd.testing.assert_frame_equal(ShrunkenCentroidsCV(cv=cv).fit(X, y).path_table(), expected)
    assert expected.columns.tolist() == ["n_selected", "error", "error_0", "error_1", "error_2"]


def test_error_on_noise_is_near_a_half():
    y, errors = np.arange(20) % 2, []
    for seed in range(60):
        X = np.random.default_rng(seed).normal(size=(20, 1000))
        errors.append(ShrunkenCentroidsCV([0, 1, 1.5], random_state=seed).fit(X, y).cv_error_)
    assert_allclose(np.mean(errors, axis=0), 0.5, atol=0.06)


def test_gene_table_and_named_priors():
    X = pd.DataFrame({"flat": [1, 2, 1, 2], "weak": [0, 1, 2, 3], "strong": [9, 8, 0, 1]})
    model = ShrunkenCentroids(0.5, priors={"b": 3, "a": 1}).fit(X, list("aabb"))
    assert model.gene_table().index.tolist() == ["strong", "weak"]
    assert model.gene_table().loc["strong", "a"] > 0
    assert model.priors_.tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ShrunkenCentroids(-1), "threshold must be"),
        (ShrunkenCentroids(priors=[1]), "priors must be"),
        (ShrunkenCentroidsCV([np.nan]), "thresholds must be"),
        (ShrunkenCentroidsCV(10**13), "would need"),
        (ShrunkenCentroidsCV(cv=1), "cv must be"),
        (ShrunkenCentroidsCV(cv="loo"), "cv must be"),
        (ShrunkenCentroidsCV(cv=[([0, 1], [99])]), "rows from 0 to 11"),
        (ShrunkenCentroidsCV(cv=[([0, 1, 2], [2])]), "rows that it trains on"),
    ],
)
def test_bad_options_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*classes(0, 12, 5, 2))


def test_the_one_standard_error_rule():
    X, y = classes(3, 40, 300, 2)
    X += np.random.default_rng(0).normal(0, 4, X.shape)
    least, wider = (
        ShrunkenCentroidsCV(rule=rule, random_state=0).fit(X, y) for rule in ("min", "1se")
    )
    at = least.thresholds_ == least.threshold_
    allowed = least.cv_error_ <= least.cv_error_[at] + least.cv_standard_error_[at]
    assert least.threshold_ < wider.threshold_ == least.thresholds_[allowed].max()


def test_adaptive_scaling_helps_the_class_that_is_hard_to_tell():
    rng, y = np.random.default_rng(0), np.arange(80) % 4
    X = rng.normal(size=(80, 1000))
    for k, (width, shift) in enumerate([(40, 2), (40, 2), (10, 1.5), (10, 1.5)]):
        X[y == k, 100 * k : 100 * k + width] += shift
    scales = ShrunkenCentroids(class_scale="adaptive").fit(X, y).class_scale_
    assert scales[2:].max() < scales[:2].min()


def test_centroids_and_confident_predictions():
    X, y = classes(0, 30, 4, 3)
    assert_allclose(
        ShrunkenCentroids().fit(X, y).centroids_, [X[y == k].mean(axis=0) for k in range(3)]
    )
    assert_allclose(ShrunkenCentroids(99).fit(X, y).centroids_, [X.mean(axis=0)] * 3)
    model = ShrunkenCentroids().fit(X, y)
    labels, confident = model.predict_confident(X, 0.5)
    assert_array_equal(labels, model.predict(X))
    assert_array_equal(confident, model.predict_proba(X).max(axis=1) >= 0.5)
    assert 0 < confident.sum() < 30
