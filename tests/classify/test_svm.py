import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import RFE
from sklearn.svm import SVC

from fastmix._core.table import Table
from fastmix.classify import SVMRFE, SupportVectorClassifier, _elimination, _machines, _svm
from tests.support import around, seeds


def overlapping(seed, n, p, g=2):
    rng, y = np.random.default_rng(seed), np.arange(n) % g
    return rng.normal(size=(n, p)) + rng.normal(0, 1 / np.sqrt(p), (g, p))[y], y


def primal_slack(model, X, y):
    """The share by which the best of many small moves lowers the primal objective."""
    sign, w = 2 * y - 1, model.coef_[0]

    def primal(w, b):
        return w @ w / 2 + model.C * np.maximum(1 - sign * (X @ w + b), 0).sum()

    rng, at = np.random.default_rng(0), primal(w, model.intercept_[0])
    moves = rng.normal(size=(3000, len(w) + 1)) * np.logspace(-6, -1, 3000)[:, None]
    return 1 - min(primal(w * (1 + m[1:]), model.intercept_[0] + m[0]) for m in moves) / at


@pytest.mark.kernel
@given(
    seeds,
    around(16, 64, least=8),
    around(64),
    st.integers(2, 4),
    st.sampled_from(["linear", "poly", "rbf"]),
    st.sampled_from([0.1, 1, 10]),
)
def test_agrees_with_scikit_learn(seed, n, p, g, kernel, C):
    X, y = overlapping(seed, n, p, g)
    options = {
        "C": C,
        "kernel": kernel,
        "coef0": 1.0,
        "tol": 1e-9,
        "class_weight": [None, "balanced", {0: 3}][seed % 3],
    }
    ours, theirs = SupportVectorClassifier(**options).fit(X, y), SVC(**options).fit(X, y)
    assert ours.converged_
    # scikit-learn keeps its kernel in single precision. Without a free support vector, a range of
    # intercepts is optimal.
    margins = ours._margins(Table(X / 2)) * (-1 if g == 2 else 1) - ours.intercept_
    expected = theirs.set_params(decision_function_shape="ovo").decision_function(X / 2)
    assert_allclose(margins, expected.reshape(n, -1) - theirs.intercept_, atol=2e-3)
    if kernel == "linear":
        assert_allclose(ours.coef_, theirs.coef_, atol=2e-3)


@pytest.mark.parametrize("g", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_intercepts_and_votes_agree_with_scikit_learn(g, kernel):
    X, y = overlapping(0, 90, 7, g)
    ours, theirs = (
        kind(kernel=kernel, tol=1e-9).fit(X, y) for kind in (SupportVectorClassifier, SVC)
    )
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    assert_allclose(ours.decision_function(X / 2), theirs.decision_function(X / 2), atol=1e-4)
    assert_array_equal(ours.support_, np.sort(theirs.support_))


@pytest.mark.kernel
@pytest.mark.parametrize(("n", "p"), [(60, 1), (60, 3), (300, 8), (2000, 4)])
@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_converges_on_unscaled_overlapping_data(n, p, scale):
    X, y = overlapping(0, n, p)
    X = (X + 5) * scale
    model = SupportVectorClassifier().fit(X, y)
    assert model.converged_
    assert primal_slack(model, X, y) < 1e-5


def test_raw_leukemia_intensities(public):
    study = public("leukemia")
    ours, theirs = (
        kind(kernel="linear", tol=1e-8).fit(study.X[:38], study.y[:38])
        for kind in (SupportVectorClassifier, SVC)
    )
    assert_allclose(ours.decision_function(study.X), theirs.decision_function(study.X), atol=1e-4)
    assert SVMRFE(1).fit(study.X, study.y).converged_


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_working_sets_give_the_same_machine(kernel, monkeypatch):
    X, y = overlapping(0, 400, 5, 3)
    weights = np.arange(400) % 4
    expected = SupportVectorClassifier(kernel=kernel).fit(
        X.repeat(weights, axis=0), y.repeat(weights)
    )
    monkeypatch.setattr(_svm, "LARGEST_GRAM", 10)
    monkeypatch.setattr(_machines, "_WORKING_SET", 64)
    found = SupportVectorClassifier(kernel=kernel).fit(X, y, sample_weight=weights)
    assert_allclose(found.decision_function(X), expected.decision_function(X), atol=1e-4)


def test_memory_is_bounded_for_many_samples():
    X, y = overlapping(0, 12_000, 5)
    tracemalloc.start()
    model = SupportVectorClassifier(kernel="rbf").fit(X + 3 * y[:, None], y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.converged_
    assert peak < 40e6


def test_identical_samples_with_opposite_labels():
    model = SupportVectorClassifier().fit(np.ones((6, 2)), [0, 0, 0, 0, 1, 1])
    assert (model.predict([[1, 1]])[0], *model.coef_[0]) == (0, 0, 0)


@pytest.mark.kernel
@given(seeds, st.integers(12, 40), st.integers(2, 30), st.integers(2, 3))
def test_one_at_a_time_agrees_with_scikit_learn(seed, n, p, g):
    X, y = overlapping(seed, n, p, g)
    X += y[:, None] * np.arange(p) / p
    ours = SVMRFE(p // 2, schedule="one", tol=1e-9).fit(X, y)
    theirs = RFE(SVC(kernel="linear", tol=1e-9), n_features_to_select=p // 2).fit(X, y)
    assert_array_equal(ours.ranking_, theirs.ranking_)
    assert_array_equal(ours.support_, theirs.support_)
    assert_allclose(ours.coef_[:, ours.support_], theirs.estimator_.coef_, atol=1e-3)


@pytest.mark.parametrize("limit", [{}, {"LARGEST_GRAM": 1}, {"_COMPACT_VALUES": 0}])
@pytest.mark.parametrize(
    ("schedule", "sizes"),
    [("halve", [100, 64, 32, 16, 8, 4, 2, 1]), ([3, 99, 98, 60], [100, 99, 98, 60, 3])],
)
def test_schedules_against_refitting_from_nothing(schedule, sizes, limit, monkeypatch):
    for name, value in limit.items():
        monkeypatch.setattr(_elimination, name, value)
    X, y = overlapping(0, 30, 100)
    X[:, 7] *= 1e5  # its removal would wreck a downdated Gram matrix
    model, genes = SVMRFE(schedule=schedule, tol=1e-9).fit(X, y), np.arange(100)
    assert model.sizes_.tolist() == sizes
    for rank, size in zip(range(len(sizes) - 1, 0, -1), sizes[1:], strict=True):
        weights = SupportVectorClassifier(tol=1e-9).fit(X[:, genes], y).coef_[0]
        genes = np.sort(genes[np.argsort(-np.abs(weights))[:size]])
        assert_array_equal(np.flatnonzero(model.ranking_ <= rank), genes)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SupportVectorClassifier(0), "C must be positive"),
        (SupportVectorClassifier(kernel="sigmoid"), "kernel must be"),
        (SupportVectorClassifier(class_weight={0: 0}), "Only one class"),
        (SupportVectorClassifier(kernel="poly", gamma=1e200), "overflows"),
        (SVMRFE(9), "more than X's 3"),
        (SVMRFE(schedule=0.5), "schedule must be"),
    ],
)
def test_bad_options_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*overlapping(0, 10, 3))
