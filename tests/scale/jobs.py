"""The calls that work a block at a time, and how closely each must match the call in memory."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from fastmix import classify, cluster, differential, mixture, survival
from fastmix._core.store import Store
from fastmix._core.table import as_table
from fastmix.datasets import simulate_study

STUDY = simulate_study(30, 211, effect=4, n_changed=30, rng=0)
Y = np.arange(30) < 11
COMPLETE = (STUDY.X + 2 * Y[:, None] * (np.arange(211) % 9 == 0)).round(1)  # with ties
COMPLETE[:, 40:75] = 1
WIDE = COMPLETE.copy()
WIDE[3, 5::41] = WIDE[:12, 100] = np.nan
WIDE[:3, 130:140] += 25

_rng = np.random.default_rng(0)
LABELS = _rng.integers(3, size=4300)
TALL = _rng.normal(size=(4300, 5)) + _rng.normal(size=(4300, 1)) + 5 * np.eye(5)[LABELS] + 100
WEIGHTS = _rng.integers(3, size=4300)


def _permute(X, y=Y, **options):
    result = differential.permutation_test(X, y, n_permutations=300, rng=0, **options)
    return result.statistic, result.pvalue, result.pooled_pvalue, result.maxt_pvalue


def _sam(X, **options):
    result = differential.sam(X, Y, n_permutations=300, rng=0, **options)
    return result.statistic, result.expected, result.qvalue, result.s0, result.pi0


def _columns(result):
    return [
        column.to_numpy(str if column.name == "status" else None)
        for _, column in result.to_frame().items()
    ]


def _centroids(X):
    model = classify.ShrunkenCentroidsCV(cv=3, random_state=0).fit(X, Y)
    return model.cv_error_, model.offsets_, model.predict_proba(X), model.score(X, Y)


def _fit(model, **options):
    def run(X):
        model.fit(X, **options)
        found = model.means_, model.trace_[-1], model.icl(), model.bic(X), model.score_samples(X)
        factors = [model.transform(X)] if hasattr(model, "transform") else []
        return *found, model.predict(X), model.predict_proba(X), *factors

    return run


_BRIEF = {"max_iter": 4, "tol": 0, "accelerate": False, "random_state": 0}
EXACT = {
    "t_test": lambda X: _columns(differential.t_test(X, Y)),
    "slopes": lambda X: _columns(differential.t_test(X, STUDY.time, outcome="numeric")),
    "moderated_t": lambda X: _columns(differential.moderated_t(X, Y, covariates=STUDY.time)),
    "permutation_test": _permute,
    "student": lambda X: _permute(X, statistic="student", pool_null="residuals"),
    "pairs": lambda X: _permute(X, np.arange(30) % 2, pairs=np.arange(30) // 2),
    "F on ranks": lambda X: _permute(X, np.arange(30) % 3, statistic="rank", strata=Y),
    "sam": _sam,
    "sam by median": lambda X: _sam(X, false_count="median"),
    "cox_screen": lambda X: _columns(survival.cox_screen(X, STUDY.time, STUDY.event, covariates=Y)),
    "screen_genes": lambda X: _columns(cluster.screen_genes(X, rng=0)),
}
FITS = {
    "default": _fit(mixture.GaussianMixture(3, random_state=0)),
    "weighted": _fit(
        mixture.GaussianMixture(3, covariance_type="tied", **_BRIEF), sample_weight=WEIGHTS
    ),
    "labels": _fit(
        mixture.GaussianMixture(3, covariance_type="diag", labels_init=LABELS, **_BRIEF)
    ),
    "t": _fit(mixture.StudentMixture(3, init_params="ward", **_BRIEF | {"accelerate": True})),
    "factors": _fit(mixture.FactorMixture(3, 2, df="shared", init_params="random", **_BRIEF)),
    "common": _fit(
        mixture.FactorMixture(
            3, 2, loadings="common", init_params="k-means++", **_BRIEF | {"accelerate": True}
        )
    ),
    "repeated": _fit(mixture.RepeatedMixture(3, list("aabbb"), **_BRIEF)),
}
JOBS = [*EXACT, *FITS, "centroids", "wide factors"]


def check(name, store):
    """Run a job on store(its data), and compare with the same in memory."""
    run, X = (
        (EXACT[name], WIDE)
        if name in EXACT
        else (FITS[name], TALL)
        if name in FITS
        else (_centroids, COMPLETE)
        if name == "centroids"
        else (_fit(mixture.FactorMixture(2, 2, labels_init=Y, **_BRIEF)), COMPLETE)
    )
    stored = store(X)
    assert isinstance(as_table(stored, in_blocks=True).values, Store)
    for found, expected in zip(run(stored), run(X), strict=True):
        if name in EXACT:
            assert_array_equal(found, expected)
        else:
            assert_allclose(found, expected, rtol=1e-7, atol=1e-8)
