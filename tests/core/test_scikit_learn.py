"""scikit-learn's own checks and tools, on every estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture as theirs
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

from fastmix import classify, cluster, mixture, preprocess, survival
from fastmix.datasets import simulate_study
from tests.support import estimator_classes


class _OnSurvival:
    """The checks pass one column as y, so a test makes times of it."""

    def fit(self, X, y):
        return super().fit(X, self._follow_up(y))

    def score(self, X, y):
        return super().score(X, self._follow_up(y))

    @staticmethod
    def _follow_up(y):
        if y is None:
            return None
        times = np.abs(np.asarray(y, float))
        return np.column_stack([times, np.ones(len(times))])


class SupervisedPCA(_OnSurvival, survival.SupervisedPCA):
    pass


class PLSCox(_OnSurvival, survival.PLSCox):
    pass


class BatchAdjuster(preprocess.BatchAdjuster):
    """The checks pass no batches, so here all samples are one."""

    def _split(self, X, batch):
        X = X if hasattr(X, "shape") else np.asarray(X)
        return X, np.zeros(X.shape[0], int)


STAND_INS = {
    "SupervisedPCA": SupervisedPCA(cv=2),
    "PLSCox": PLSCox(cv=2),
    "BatchAdjuster": BatchAdjuster(),
    "EmmixGene": cluster.EmmixGene(threshold=0, min_size=1, n_init=1),  # the data are noise
    "KMeans": cluster.KMeans(2),  # some checks have four distinct samples
}
ESTIMATORS = [STAND_INS.get(kind.__name__) or kind() for kind in estimator_classes()]
ESTIMATORS += [
    mixture.FactorMixture(reg_covar=0.01),
    classify.SupportVectorClassifier(kernel="rbf"),
]
SPARSE = ("check_estimator_sparse_array", "check_estimator_sparse_matrix")
WEIGHTS = tuple(f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))


def cannot_apply(estimator):
    """docs/integration.md lists these."""
    reasons = {}
    if hasattr(estimator, "predict_proba") and not sklearn.base.is_classifier(estimator):
        reasons |= dict.fromkeys(SPARSE, "takes anything with predict_proba for a classifier")
    if isinstance(estimator, cluster.KMeans):
        reasons |= dict.fromkeys(WEIGHTS, "shuffles the rows, which changes the random starts")
    if isinstance(estimator, mixture.FactorMixture) and estimator.reg_covar is None:
        reasons |= dict.fromkeys(WEIGHTS, "asks for 1e-7 of a Heywood case, which has no maximum")
    if isinstance(estimator, cluster.EmmixGene):
        reasons["check_estimator_sparse_tag"] = (
            "its data are mostly tied, so no gene passes the screen"
        )
    return reasons


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_check_estimator(estimator):
    results = checks.check_estimator(
        estimator, expected_failed_checks=cannot_apply(estimator), on_fail=None
    )
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [e for e in ESTIMATORS if hasattr(e, "transform")], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
    ],
)
def test_the_checks_of_output_names(estimator, check):
    check(type(estimator).__name__, estimator)
    assert not estimator.__sklearn_is_fitted__()


STUDY = simulate_study(60, 200, effect=3, rng=0)
FRAME = STUDY.to_frame()


@pytest.mark.parametrize(
    ("kind", "container"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)]
)
def test_set_output_in_a_pipeline_and_its_clones(kind, container):
    steps = preprocess.GeneFilter(n_top=50), preprocess.Standardizer(), mixture.FactorMixture(1, 2)
    plain = make_pipeline(*map(clone, steps)).fit_transform(STUDY.X)
    pipeline = clone(make_pipeline(*steps).set_output(transform=kind))
    output = pipeline.fit_transform(FRAME)
    assert isinstance(output, container)
    assert list(output.columns) == ["factormixture0", "factormixture1"]
    assert_allclose(output.to_numpy(), plain, atol=1e-4)
    assert list(pipeline[:2].get_feature_names_out()) == list(FRAME.columns[pipeline[0].support_])
    with sklearn.config_context(transform_output=kind):
        assert isinstance(preprocess.Standardizer().fit_transform(STUDY.X), container)
        assert isinstance(preprocess.standardize(STUDY.X), np.ndarray)


def test_set_output_keeps_the_index():
    model = mixture.FactorMixture().set_output(transform="pandas")
    assert model.fit_transform(FRAME).index.equals(FRAME.index)


def test_grid_search_in_joblib_workers():
    pipeline = make_pipeline(preprocess.Standardizer(), classify.ShrunkenCentroids())
    grid = {"shrunkencentroids__threshold": [0, 2, 50]}
    serial, parallel = (
        GridSearchCV(pipeline, grid, n_jobs=n_jobs, error_score="raise").fit(FRAME, STUDY.y)
        for n_jobs in (1, 2)
    )
    assert_array_equal(*(search.cv_results_["mean_test_score"] for search in (serial, parallel)))
    assert parallel.best_score_ == 1
    scores = cross_val_score(mixture.GaussianMixture(2, random_state=0), STUDY.X[:, :2], n_jobs=2)
    assert np.isfinite(scores).all()


def test_a_survival_model_in_a_grid_search():
    y = np.column_stack([STUDY.time, STUDY.event])
    search = GridSearchCV(survival.SupervisedPCA(), {"n_genes": [2, 20]}, cv=3, error_score="raise")
    assert search.fit(FRAME, y).predict(FRAME).shape == (60,)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_changing_the_import_is_the_whole_migration(kind):
    X = STUDY.X[:, STUDY.changed][:, :3]
    assert (
        theirs.GaussianMixture().get_params().keys()
        <= mixture.GaussianMixture().get_params().keys()
    )
    old, new = (
        module.GaussianMixture(
            2, covariance_type=kind, tol=1e-10, reg_covar=1e-6, random_state=0
        ).fit(X)
        for module in (theirs, mixture)
    )
    for name in dir(old):
        if not name.startswith("_") and "request" not in name and "routing" not in name:
            assert np.ndim(getattr(new, name)) == np.ndim(getattr(old, name)), name
    assert new.precisions_cholesky_.shape == old.precisions_cholesky_.shape
    assert_allclose(new.score_samples(X), old.score_samples(X), atol=1e-3)
    assert_allclose([new.bic(X), new.aic(X)], [old.bic(X), old.aic(X)])
    assert [a.shape for a in new.sample(7)] == [a.shape for a in old.sample(7)]
