"""Imputation, normalisation and batch adjustment."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from sklearn.impute import KNNImputer
from sklearn.preprocessing import StandardScaler

from benchmarks.data import size
from benchmarks.harness import Case, Peer
from benchmarks.r_peers import run_r
from fastmix import preprocess


def close(ours, theirs, tolerance=1e-9):
    assert_allclose(np.ravel(ours), np.ravel(theirs), atol=tolerance)


def _imputation(n, p):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(n, 5)) @ rng.normal(size=(5, p)) + rng.normal(size=(n, p))
    X = np.where(rng.random((n, p)) < 0.05, np.nan, truth)

    def no_worse(ours, theirs):
        """impute searches only within blocks of genes, so its neighbours differ."""
        assert np.std(ours - truth) < 1.01 * np.std(theirs - truth.ravel())

    peers = [
        Peer("impute", partial(run_r, "impute", "impute.knn(X)$data", X=X), no_worse, 10),
        Peer("scikit-learn", lambda: KNNImputer(n_neighbors=10).fit_transform(X.T).T, close),
    ]
    return Case(f"KNN imputation, {size(X)}, 5% missing", partial(preprocess.knn_impute, X), peers)


def cases(quick):
    n, p = (20, 300) if quick else (100, 10_000)
    yield _imputation(n, p)
    rng, batch = np.random.default_rng(0), np.arange(n) % 3
    X = rng.normal(batch[:, None], 1 + batch[:, None], (n, p))
    counts = rng.poisson(rng.lognormal(3, 1, p), (n, p)).astype(float)
    rough = np.where(rng.random((n, p)) < 0.05, np.nan, counts)
    for kind, values in {"": X, ", ties and gaps": rough}.items():
        yield Case(
            f"Quantile normalisation, {size(X)}{kind}",
            partial(preprocess.QuantileNormalizer().fit_transform, values),
            [Peer("limma", partial(run_r, "limma", "normalizeQuantiles(X)", X=values), close)],
        )
    # sva stops its iteration at a relative change of 1e-4.
    combat = partial(run_r, "sva", "ComBat(X, batch)", X=X, batch=batch)
    yield Case(
        f"ComBat, {size(X)}",
        partial(preprocess.BatchAdjuster().fit_transform, X, batch=batch),
        [Peer("sva", combat, partial(close, tolerance=1e-4))],
    )
    formula = "t(log2(t(X + 0.5) / (colSums(X) + 1) * 1e6))"
    yield Case(
        f"Log counts per million, {size(X)}",
        partial(preprocess.log_cpm, counts),
        [Peer("the formula in R", partial(run_r, "limma", formula, X=counts), close)],
    )
    yield Case(
        f"Standardising genes, {size(X)}",
        partial(preprocess.standardize, X, by="genes"),
        [
            Peer(
                "scikit-learn",
                partial(StandardScaler().fit_transform, X),
                lambda ours, theirs: close(ours, theirs * np.sqrt(1 - 1 / n)),
            )
        ],
    )
