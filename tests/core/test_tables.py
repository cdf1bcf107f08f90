"""Frames, AnnData and sparse matrices give what the plain array gives, with their names."""

import io

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastmix import classify, cluster, differential, mixture, preprocess, survival, validation
from fastmix._core import store, table
from fastmix.datasets import simulate_study

STUDY = simulate_study(40, 90, effect=4, rng=0)
X = np.where(STUDY.X > 7.5, STUDY.X.round(), 0)
Y, NAMES = STUDY.y, STUDY.feature_names
OBS = pd.DataFrame(
    {
        "kind": pd.Categorical(Y, ["B", "A"]),
        "time": STUDY.time,
        "event": STUDY.event,
        "age": np.arange(40.0) % 7,
        "site": np.arange(40) % 2,
    },
    STUDY.sample_names,
)


def annotated(matrix=X):
    return anndata.AnnData(matrix.copy(), OBS.copy(), pd.DataFrame({"length": range(90)}, NAMES))


CALLS = {
    "t_test": lambda X: differential.t_test(X, Y).pvalue,
    "moderated_t": lambda X: differential.moderated_t(X, Y).pvalue,
    "permutation_test": lambda X: (
        differential.permutation_test(X, Y, n_permutations=99, rng=0).maxt_pvalue
    ),
    "sam": lambda X: differential.sam(X, Y, n_permutations=30, rng=0).qvalue,
    "cox_screen": lambda X: survival.cox_screen(X, STUDY.time, STUDY.event).pvalue,
    "screen_genes": lambda X: cluster.screen_genes(X, rng=0).statistic,
    "centroids": lambda X: classify.ShrunkenCentroidsCV(random_state=0).fit(X, Y).predict_proba(X),
    "svm": lambda X: classify.SVMRFE(8).fit(X, Y).decision_function(X),
    "mixture": lambda X: (
        mixture.GaussianMixture(2, covariance_type="tied_diag", random_state=0)
        .fit(X)
        .predict_proba(X)
    ),
    "factors": lambda X: mixture.FactorMixture(1, 2, reg_covar=0.1, accelerate=False).fit_transform(
        X
    ),
    "estimate_error": lambda X: (
        validation.estimate_error(classify.WeightedVote(), X, Y, rng=0).confusion
    ),
    "hierarchical": lambda X: cluster.hierarchical(X).linkage,
}
FORMS = {
    "csr": lambda: sparse.csr_matrix(X),
    "csc": lambda: sparse.csc_array(X.astype("f4")),
    "coo": lambda: sparse.coo_array(X.astype(int)),
    "AnnData": annotated,
    "sparse AnnData": lambda: annotated(sparse.csr_matrix(X)),
    "categorical numbers": lambda: pd.DataFrame(X).astype({0: "category", 1: "Int32"}),
    "pandas sparse": lambda: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "arrow": lambda: pd.DataFrame(X).astype("double[pyarrow]"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("call", CALLS)
def test_each_form_gives_the_dense_result(call, form, monkeypatch):
    expected = CALLS[call](X)
    for module in (store, table):
        monkeypatch.setattr(module, "BLOCK_BYTES", 6000)
    assert_allclose(CALLS[call](FORMS[form]()), expected, rtol=1e-8, atol=1e-10)


def test_sparse_input_is_made_dense_a_block_at_a_time(peak_bytes):
    wide = sparse.random_array((400, 100_000), density=0.002, format="csr", random_state=0)
    assert peak_bytes(lambda: differential.t_test(wide, np.arange(400) % 2)) < 320e6 / 4


def test_arguments_may_name_columns_of_obs():
    data = annotated()
    result = differential.moderated_t(data, "kind", covariates=["age", "site"])
    expected = differential.moderated_t(X, OBS["kind"], covariates=OBS[["age", "site"]])
    assert_array_equal(result.pvalue, expected.pvalue)
    assert (result.direction, list(result.to_frame().index)) == ("A - B", list(NAMES))
    assert_array_equal(
        survival.cox_screen(data, "time", "event", covariates="age", strata="site").coef,
        survival.cox_screen(X, OBS.time, OBS.event, covariates=OBS.age, strata=OBS.site).coef,
    )
    assert survival.cox(data[:, :2], "time", "event").names.tolist() == list(NAMES[:2])
    assert (
        survival.SupervisedPCA(5).fit(data, ["time", "event"]).score(data, ["time", "event"]) > 0.5
    )
    confusion = validation.estimate_error(classify.WeightedVote(), data, "kind", rng=0).confusion
    assert_array_equal(confusion, CALLS["estimate_error"](X))
    with pytest.raises(ValueError, match=r"y names 'knid', but X.obs has only \['kind'"):
        differential.t_test(data, "knid")


def test_anndata_is_matched_by_name():
    data = annotated(sparse.csr_matrix(X))
    model = classify.ShrunkenCentroids(1).fit(data, OBS["kind"][::-1])
    assert model.score(data[:, ::-1], "kind") == model.score(X, Y) > 0.9
    assert_allclose(model.predict_proba(pl.from_numpy(X, list(NAMES))), model.predict_proba(data))
    with pytest.raises(ValueError, match=r"lacks the feature\(s\) 'gene0'"):
        model.predict(data[:, 1:])


def test_preprocessing_gives_anndata_back():
    data = annotated()
    kept = preprocess.filter_genes(data, n_top=10)
    assert kept.obs.equals(OBS)
    assert_array_equal(kept.X, X[:, kept.var["length"]])
    adjusted = preprocess.BatchAdjuster("site").fit_transform(data)
    assert_array_equal(adjusted.X, preprocess.BatchAdjuster().fit_transform(X, batch=OBS.site))
    assert preprocess.average_replicates(data, "site").obs_names.tolist() == ["0", "1"]
    assert_array_equal(data.X, X)


@pytest.mark.parametrize("matrix", [X, sparse.csr_matrix(X)], ids=["dense", "sparse"])
def test_backed_anndata(matrix, tmp_path):
    annotated(matrix).write_h5ad(tmp_path / "study.h5ad")
    data = anndata.read_h5ad(tmp_path / "study.h5ad", backed="r")
    assert_array_equal(differential.t_test(data, "kind").pvalue, CALLS["t_test"](X))
    data.file.close()


def test_a_genes_by_samples_csv():
    text = pd.DataFrame(X, STUDY.sample_names, NAMES).T.to_csv()
    result = differential.t_test(pd.read_csv(io.StringIO(text), index_col=0).T, OBS["kind"][::-1])
    assert_array_equal(result.pvalue, CALLS["t_test"](X))


def test_results_display_as_tables_and_names_stay_text():
    frame = pd.DataFrame(X[:, :3], columns=["<script>", "$a$", "A&B"])
    html = differential.t_test(frame, np.where(Y == "A", "<i>", "<u>"))._repr_html_()
    assert "<table" in html
    assert "&lt;script&gt;" in html
    assert "A&amp;B" in html
    assert not any(tag in html for tag in ("<script", "<i>", "<u>"))
    assert differential.t_test(X, Y)._repr_html_().count("<tr") < 30
