from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.error_intervals import coverage
from fastmix.classify import (
    SVMRFE,
    FisherDiscriminant,
    ShrunkenCentroids,
    ShrunkenCentroidsCV,
    SupportVectorClassifier,
    WeightedVote,
)
from fastmix.validation import estimate_error
from fastmix.validation._error import _METHODS, plus_rule

SELECTORS = [SVMRFE(8), FisherDiscriminant(3), WeightedVote(10), ShrunkenCentroidsCV(cv=3)]
SHORTCUTS = [
    SVMRFE(8),
    WeightedVote(10),
    ShrunkenCentroids(0.5),
    ShrunkenCentroids(0.5, class_scale="adaptive"),
]
SHORTCUTS += [
    SupportVectorClassifier(kernel=name, class_weight="balanced")
    for name in ("linear", "poly", "rbf")
]


def weak(seed=0, n=36, p=60, g=2, shift=0.4):
    rng, y = np.random.default_rng(seed), np.arange(n) % g
    return rng.normal(size=(n, p)) + rng.normal(0, shift, (g, p))[y] * (np.arange(p) < 20), y


@pytest.mark.parametrize("model", SHORTCUTS, ids=repr)
@pytest.mark.parametrize("method", ["cv", ".632+"])
def test_shortcuts_equal_refitting_from_nothing(model, method):
    X, y = weak(g=2 if isinstance(model, WeightedVote) else 3)
    quick, plain = (
        estimate_error(m, X, y, method=method, cv=3, n_resamples=8, rng=0)
        for m in (model, make_pipeline(model))
    )
    assert_allclose(quick.sample_error, plain.sample_error)
    assert_allclose([quick.error, quick.auc], [plain.error, plain.auc])


@pytest.mark.parametrize(("method", "cv"), [("cv", StratifiedKFold(4)), ("loo", LeaveOneOut())])
def test_fields_against_scikit_learn(method, cv):
    X, y = weak(n=35)
    model, names = make_pipeline(SelectKBest(k=5), LogisticRegression()), np.array(["a", "b"])
    result = estimate_error(model, X, names[y], method=method, cv=cv)
    predicted, scores = (
        cross_val_predict(model, X, y, cv=cv, method=m) for m in ("predict", "decision_function")
    )
    assert_array_equal(result.predictions, names[predicted])
    assert_array_equal(result.confusion, confusion_matrix(y, predicted))
    assert_allclose(result.class_error, [np.mean(predicted[y == k] != k) for k in (0, 1)])
    assert_allclose([result.error, result.majority_error], [np.mean(predicted != y), 17 / 35])
    tests = [np.arange(35)] if method == "loo" else [test for _, test in cv.split(X, y)]
    aucs, pairs = zip(
        *((roc_auc_score(y[t], scores[t]), np.bincount(y[t]).prod()) for t in tests), strict=True
    )
    assert result.auc == pytest.approx(np.average(aucs, weights=pairs))
    assert not hasattr(model[1], "coef_")


def test_the_mixed_estimates():
    X, y = weak()
    error = {
        m: estimate_error(SVMRFE(2), X, y, method=m, cv=2, n_resamples=30, rng=0).error
        for m in _METHODS
    }
    assert error[".632"] == pytest.approx(0.368 * error["apparent"] + 0.632 * error["b1"])
    assert error["toussaint-sharpe"] == pytest.approx((error["apparent"] + error["cv"]) / 2)
    assert error["apparent"] < error[".632"] < error[".632+"] < error["b1"]
    assert plus_rule(0, 0.7, 0.5)[1] == 0.5
    assert plus_rule(0.2, 0.1, 0.5) == pytest.approx((0.632, 0.368 * 0.2 + 0.0632))


@pytest.mark.parametrize("model", SELECTORS, ids=repr)
def test_any_selector_on_noise_is_near_a_half(model):
    errors = [
        estimate_error(model, *weak(seed, 20, 1000, shift=0), rng=seed).error for seed in range(50)
    ]
    assert np.mean(errors) == pytest.approx(0.5, abs=0.06)


class Spy(ClassifierMixin, BaseEstimator):
    """Column 0 is the subject. Notes any that it is tested on after training on it."""

    leaks: ClassVar[list] = []

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y):
        self.classes_, self.seen_ = np.unique(y), set(X[:, 0])
        return self

    def predict(self, X):
        Spy.leaks.append(len(self.seen_ & set(X[:, 0])))
        return np.zeros(len(X), int)


@pytest.mark.parametrize(
    ("method", "has_groups"),
    [("cv", True), ("loo", True), ("splits", True), ("b1", True), ("b1", False)],
)
def test_subjects_and_copies_stay_together_in_inner_splits_too(method, has_groups):
    subject = np.arange(60) // (3 if has_groups else 1)
    Spy.leaks.clear()
    model = make_pipeline(GridSearchCV(Spy(), {"unused": [0]}, cv=KFold(3, shuffle=True)))
    estimate_error(
        model,
        subject[:, None],
        subject % 2,
        method=method,
        n_resamples=9,
        groups=subject if has_groups else None,
        rng=0,
    )
    assert len(Spy.leaks) >= 36
    assert not any(Spy.leaks)


def test_replicates_flatter_unless_grouped():
    X, y = weak(n=40, shift=0)
    X, y, subject = X.repeat(3, axis=0), y.repeat(3), np.arange(120) // 3
    naive, grouped = (
        estimate_error(KNeighborsClassifier(1), X, y, groups=g, rng=0) for g in (None, subject)
    )
    assert naive.error < 0.05 < 0.35 < grouped.error
    assert np.ptp(grouped.interval) > 0.35
    with pytest.raises(ValueError, match="or on their groups"):
        estimate_error(SVMRFE(), X, y, groups=subject, cv=[(np.arange(4, 120), np.arange(4))])
    with pytest.raises(ValueError, match="inside its own cross-validation"):
        estimate_error(GridSearchCV(ShrunkenCentroidsCV(), {"rule": ["min"]}), X, y, groups=subject)


def test_the_interval_does_not_shrink_with_repeats_and_has_its_coverage():
    few, many = (estimate_error(WeightedVote(), *weak(), n_repeats=k, rng=0) for k in (1, 30))
    assert np.ptp(many.interval) == pytest.approx(np.ptp(few.interval), rel=0.15)
    assert coverage(WeightedVote(10), 40, 0.0, "cv", 200) >= 0.92


def test_the_shuffle_test():
    strong, noise = (
        estimate_error(ShrunkenCentroids(), *weak(shift=s), n_shuffles=39, rng=0) for s in (1, 0)
    )
    assert strong.pvalue == 1 / 40
    assert noise.pvalue > 0.05
    assert strong.null.mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    "model", [*SELECTORS[:2], SELECTORS[3], SHORTCUTS[2], SHORTCUTS[4]], ids=repr
)
@pytest.mark.parametrize("method", ["cv", "b1"])
def test_a_class_of_one_and_any_thread_count(model, method):
    X, y = weak(n=16)
    y[0] = 2
    one, two = (
        estimate_error(model, X, y, method=method, n_resamples=20, rng=0, n_threads=k)
        for k in (1, 2)
    )
    assert one.class_error[2] == 1
    assert_array_equal(one.sample_error, two.sample_error)


def test_a_pipeline_gets_the_frame_itself():
    y = pd.Series(np.arange(30) % 2, np.arange(30) + 100)
    X = pd.DataFrame({"site": np.array(["x", "y"])[y], "gap": np.nan}, y.index)
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["site"])), LogisticRegression()
    )
    assert estimate_error(model, X, y[::-1], cv=3).error == 0
