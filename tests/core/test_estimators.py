"""What every estimator promises."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from fastmix import NotFittedError
from fastmix.classify import (
    SVMRFE,
    FisherDiscriminant,
    ShrunkenCentroids,
    ShrunkenCentroidsCV,
    SupportVectorClassifier,
    WeightedVote,
)
from fastmix.cluster import EmmixGene, KMeans
from fastmix.mixture import FactorMixture, GaussianMixture, StudentMixture

Y = np.arange(60) % 2
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    RNG.normal(size=(60, 3)) + RNG.normal(size=(60, 1)) + np.outer(Y, [4, 0, 9]),
    columns=list("ABC"),
)
ESTIMATORS = [
    ShrunkenCentroids(),
    ShrunkenCentroidsCV(random_state=0),
    SupportVectorClassifier(),
    SupportVectorClassifier(kernel="rbf"),
    SVMRFE(2),
    FisherDiscriminant(),
    FisherDiscriminant(2),
    WeightedVote(),
    KMeans(2, random_state=0),
    EmmixGene(random_state=0),
    StudentMixture(2, random_state=0),
    GaussianMixture(2, random_state=0),
    FactorMixture(2, random_state=0),
]


@pytest.fixture(params=ESTIMATORS, ids=repr)
def model(request):
    return clone(request.param).fit(X, Y)


def test_columns_are_matched_by_name(model):
    expected = model.predict(X)
    for other in (
        X[list("CBA")],
        X.assign(D=0.0),
        pl.from_numpy(X.to_numpy()[:, ::-1], list("CBA")),
        X.to_numpy(),
    ):
        assert_array_equal(model.predict(other), expected)
    with pytest.raises(ValueError, match=r"lacks the feature\(s\) 'B'"):
        model.predict(X[["A", "C"]])
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(X.to_numpy()[:, :2])
    assert not hasattr(model.fit(X.to_numpy(), Y), "feature_names_in_")


def test_duplicate_names_need_the_fitted_order(model):
    twice = X.set_axis(list("AAC"), axis=1)
    assert_array_equal(model.predict(X), model.fit(twice, Y).predict(twice))
    with pytest.raises(ValueError, match="'A' occur more than once"):
        model.predict(twice.iloc[:, ::-1])


@pytest.mark.parametrize(("value", "message"), [(np.nan, "knn_impute"), (-np.inf, "zero logged")])
def test_bad_values_leave_the_data_and_the_fit_untouched(model, value, message):
    bad = X.copy()
    bad.loc[41, "B"] = value
    kept, before = bad.copy(), pickle.dumps(model)
    for call in (
        lambda: model.fit(bad, Y),
        lambda: model.predict(bad),
        lambda: getattr(model, "score", lambda X, _: model.transform(X))(bad, Y),
    ):
        with pytest.raises(ValueError, match=rf"row 41, column 1 \('B'\).*{message}"):
            call()
    pd.testing.assert_frame_equal(bad, kept)
    assert pickle.dumps(model) == before


def test_the_protocol(model):
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    with pytest.raises(NotFittedError, match="Call fit first"):
        clone(model).predict(X)
    with pytest.raises(ValueError, match="Invalid parameter 'typo'"):
        model.set_params(typo=1)
    name = next(iter(model.get_params()))
    assert f"{name}=77" in repr(model.set_params(**{name: 77}))
