"""Samples and features are matched by name, whatever holds them and whatever the names are."""

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline

import fastmix
from fastmix import classify, differential, preprocess, survival, validation

RNG = np.random.default_rng(0)
X, Y = RNG.uniform(1, 9, (40, 6)), np.arange(40) % 2
TIME, EVENT = RNG.exponential(np.exp(-X[:, 0] / 3)), np.arange(40) % 5 > 0
FRAME = pd.DataFrame(X, [f"s{i}" for i in range(40)], list("abcdef"))


def test_a_second_matrix_is_lined_up_with_the_first():
    data = anndata.AnnData(FRAME)
    assert not preprocess.log_ratio(data, data[::-1, ::-1].copy()).X.any()
    assert not preprocess.log_ratio(sparse.csr_array(X), sparse.csr_array(X)).any()


def test_an_anndata_without_sample_names_goes_by_position():
    named = pd.Series(Y, FRAME.index)
    assert_array_equal(
        differential.t_test(anndata.AnnData(X), named).pvalue, differential.t_test(X, Y).pvalue
    )


def test_covariates_that_are_named_by_numbers():
    numbered = pd.DataFrame(X[:, :2])
    fit = survival.cox(numbered, TIME, EVENT)
    assert_array_equal(fit.predict_risk(numbered[[1, 0]]), fit.predict_risk(X[:, :2]))


def test_cox_reads_any_table(tmp_path):
    expected = survival.cox(X, TIME, EVENT)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"], file["t"] = X, X.T
        for table in (file["x"], fastmix.transposed(file["t"]), sparse.dok_array(X), da.asarray(X)):
            fit = survival.cox(table, TIME, EVENT)
            assert_allclose(fit.predict_risk(table), expected.predict_risk(X))


@pytest.mark.parametrize(
    "names",
    [
        [*"abcde", np.nan],
        pd.Index([*"abcde", pd.NA], dtype="string"),
        pd.date_range("2020-01-01", periods=6),
    ],
    ids=["NaN", "NA", "dates"],
)
def test_odd_names_and_labels_survive_saving(names, tmp_path):
    frame = pd.DataFrame(X, columns=names)
    model = classify.ShrunkenCentroids().fit(frame, pd.cut(X[:, 0], 2))
    fastmix.save(model, tmp_path / "model")
    assert_array_equal(
        fastmix.load(tmp_path / "model").predict(frame.iloc[:, ::-1]), model.predict(X)
    )
    assert preprocess.standardize(frame).columns.equals(frame.columns)


def test_an_arrow_table():
    model = classify.ShrunkenCentroids().fit(pa.table(FRAME.to_dict("list")), Y)
    backward = pa.table(FRAME.iloc[:, ::-1].to_dict("list"))
    assert_array_equal(model.predict_proba(backward), model.predict_proba(X))


def test_masked_values_in_a_dask_array_are_missing():
    masked = np.ma.masked_greater(X, 8)
    assert_allclose(
        differential.t_test(da.from_array(masked, (9, 2)), Y).pvalue,
        differential.t_test(masked.filled(np.nan), Y).pvalue,
    )


def test_a_pipeline_keeps_its_batches_inside_cross_validation():
    frame = FRAME.assign(batch=np.repeat(["p", "q"], 20))
    data = anndata.AnnData(FRAME, frame[["batch"]])
    classifier = make_pipeline(preprocess.BatchAdjuster("batch"), classify.SVMRFE(2))
    errors = (validation.estimate_error(classifier, d, Y, rng=0).confusion for d in (frame, data))
    assert_array_equal(*errors)
    risks = make_pipeline(preprocess.BatchAdjuster("batch"), survival.SupervisedPCA(1))
    assert survival.estimate_concordance(risks, frame, np.c_[TIME, EVENT], rng=0).concordance > 0.6


def test_labels_of_another_type_are_not_scored():
    with pytest.raises(ValueError, match="one type"):
        classify.ShrunkenCentroids().fit(X, Y).score(X, Y.astype(str))
