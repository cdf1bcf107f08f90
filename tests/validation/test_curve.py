import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import StratifiedKFold

from fastmix.classify import (
    SVMRFE,
    FisherDiscriminant,
    ShrunkenCentroids,
    ShrunkenCentroidsCV,
    SupportVectorClassifier,
    WeightedVote,
)
from fastmix.validation import estimate_error, selection_curve
from tests.support import standardised
from tests.validation.test_error import weak


def between(curve, low, high):
    return (curve.n_features >= low) & (curve.n_features <= high)


@pytest.fixture(scope="module")
def colon(public):
    return standardised(np.log(public("colon").X), 1, 0), public("colon").y


def test_colon(colon):
    curve = selection_curve(SVMRFE(), *colon, n_repeats=10, internal=True, rng=0)
    assert curve.internal[between(curve, 8, 128)].max() <= 0.05
    assert_allclose(curve.external[between(curve, 8, 128)], 0.175, atol=0.045)


def test_colon_with_shuffled_labels(colon):
    rng = np.random.default_rng(0)
    curves = [
        selection_curve(SVMRFE(), colon[0], rng.permutation(colon[1]), internal=True, rng=rng)
        for _ in range(20)
    ]
    external = np.mean([curve.external for curve in curves], axis=0)
    assert_allclose(external[between(curves[0], 8, 512)], 0.46, atol=0.06)
    assert (
        np.mean([curve.internal for curve in curves], axis=0)[between(curves[0], 16, 512)].max()
        < 0.1
    )


def test_breast(public):
    study = public("breast")
    curve = selection_curve(
        SVMRFE(), standardised(study.X, 0), study.y, n_repeats=10, internal=True, rng=0
    )
    assert_allclose(curve.external[between(curve, 16, 1024)], 0.395, atol=0.065)
    assert curve.internal[between(curve, 16, 1024)].max() <= 0.08


@pytest.mark.parametrize("kind", [SVMRFE, WeightedVote, FisherDiscriminant])
def test_each_point_is_that_selectors_own_error(kind):
    (X, y), cv = weak(p=16), StratifiedKFold(4)
    options = {"cv": cv} if kind is FisherDiscriminant else {}
    curve = selection_curve(kind(**options), X, y, cv=cv)
    assert curve.n_features.tolist() == [16, 8, 4, 2, 1]
    for size, error, counts in zip(
        curve.n_features.tolist(), curve.external, curve.selection_counts, strict=True
    ):
        assert error == pytest.approx(estimate_error(kind(size, **options), X, y, cv=cv).error)
        assert_array_equal(
            counts, sum(kind(size, **options).fit(X[t], y[t]).support_ for t, _ in cv.split(X, y))
        )


@pytest.mark.parametrize(
    "model",
    [SVMRFE(), WeightedVote(), FisherDiscriminant(8), ShrunkenCentroids(), ShrunkenCentroidsCV()],
    ids=repr,
)
def test_on_noise_only_the_internal_curve_flatters(model):
    curves = [
        selection_curve(model, *weak(seed, 20, 1000, shift=0), sizes=[8], internal=True, rng=0)
        for seed in range(30)
    ]
    assert np.mean([curve.external for curve in curves]) == pytest.approx(0.5, abs=0.08)
    assert np.mean([curve.internal for curve in curves]) < 0.15


def test_the_nested_error_removes_the_optimism_of_the_best_size():
    curves = [
        selection_curve(WeightedVote(), *weak(seed, 30, 200, shift=0), cv=5, rng=0)
        for seed in range(50)
    ]
    assert np.mean([curve.external.min() for curve in curves]) < 0.42
    assert np.mean([curve.nested_error for curve in curves]) == pytest.approx(0.5, abs=0.05)


def test_the_marker_table_and_a_changed_x():
    X, y = weak(shift=0)
    X[:, 9] += 9 * y
    curve = selection_curve(SVMRFE(), X, y, rng=0)
    assert curve.marker_table().to_dict("index") == {9: {"count": 10, "share": 1}}
    assert pickle.loads(pickle.dumps(curve)).nested_error == 0
    X[0] = 0
    with pytest.raises(ValueError, match="X has changed"):
        _ = curve.nested_error


def test_a_classifier_that_does_not_select_is_refused():
    with pytest.raises(TypeError, match="estimate_error takes any"):
        selection_curve(SupportVectorClassifier(), *weak())
