"""Each public call with its defaults, and its fastest peer. `every_call` times them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.cluster.hierarchy import linkage
from sklearn import cluster as sk_cluster
from sklearn import mixture as sk_mixture
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from statsmodels.stats.weightstats import ttest_ind

from benchmarks import numpy_peers
from benchmarks.clustering import numpy_t_mixtures
from benchmarks.data import blobs, study, with_gaps
from benchmarks.r_peers import run_r
from fastmix import classify, cluster, differential, mixture, preprocess, survival, validation

# The target for a call that is little more than one routine of NumPy or SciPy.
ONE_ROUTINE = 1 / 1.2


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    time: np.ndarray
    event: np.ndarray


def _with_outcomes(X, y):
    rng = np.random.default_rng(1)
    risk = (X[:, :3] - X[:, :3].mean(axis=0)).sum(axis=1)
    death, leaving = rng.exponential(np.exp(-risk / risk.std())), rng.exponential(2, len(X))
    return Data(X, y, np.minimum(death, leaving), death < leaving)


def _wide(n, p):
    X, y = study(n, p)
    return _with_outcomes(X.clip(0.1, 19), y)  # so that it has logarithms


def _tall(n, p):
    X = blobs(n, p, 3, apart=1.5)[0]
    return _with_outcomes(X, (X[:, 0] > np.median(X[:, 0])).astype(int))


def _sizes(make, tiny, usual, axis):
    large = tuple(10 * size if i == axis else size for i, size in enumerate(usual))
    return {
        "tiny": partial(make, *tiny),
        "usual": partial(make, *usual),
        "x10": partial(make, *large),
    }


SHAPES = {
    "wide": _sizes(_wide, (24, 61), (73, 6007), 1),
    "narrow": _sizes(_wide, (24, 61), (73, 607), 1),  # where the peer is slow
    "tall": _sizes(_tall, (97, 6), (3001, 6), 0),
    "short": _sizes(_tall, (47, 6), (151, 6), 0),
}


class Call(NamedTuple):
    name: str
    shape: str
    ours: Any  # an estimator to fit, or a function of X and the Data
    peer_name: str
    peer: Callable  # of X and the Data
    check: Callable | None  # of our answer, the peer's and the Data; None if the rules differ
    target: float | None = 2.0
    change: Callable = np.asarray  # makes X suit the call


def _same(ours, theirs, _, tolerance=1e-6):
    assert_allclose(np.ravel(ours), np.ravel(theirs), tolerance, tolerance)


def _field(name, tolerance=1e-6):
    return lambda ours, theirs, _: _same(getattr(ours, name), theirs, _, tolerance)


def _as_likely(ours, theirs, data):
    assert ours.score(data.X) > theirs.score(data.X) - 1e-3


def _same_classes(ours, theirs, data):
    assert np.mean(ours.predict(data.X) == theirs.predict(data.X)) > 0.85


def _similar_ranking(ours, rounds, _):
    """libsvm keeps its kernel in single precision, so near ties fall differently."""
    assert np.corrcoef(-ours.ranking_, rounds)[0, 1] > 0.97


def _r(package, code, setup=""):
    """R is given the array, whichever way ours gets the data."""
    return lambda _, d: run_r(package, code, setup, X=d.X, y=d.y, time=d.time, event=d.event)


def _converged(X, g=3):
    """To our tolerance: about 0.001 of total log-likelihood."""
    return sk_mixture.GaussianMixture(g, tol=1e-3 / len(X), max_iter=10_000, random_state=0).fit(X)


def _replicates(X):
    return np.arange(len(X)) // 3


def _preprocessing():
    pre, arr = preprocess, partial(np.asarray, dtype=float)
    yield Call(
        "log_ratio",
        "wide",
        lambda X, _: pre.log_ratio(X, X),
        "NumPy",
        lambda X, _: np.log2(arr(X) / arr(X)),
        _same,
        ONE_ROUTINE,
    )
    yield Call(
        "glog, c given",
        "wide",
        pre.GeneralizedLog(2.0),
        "NumPy",
        lambda X, _: np.arcsinh(arr(X) / 2) + np.log(2),
        _same,
        ONE_ROUTINE,
    )
    yield Call(
        "log_cpm",
        "wide",
        lambda X, _: pre.log_cpm(X),
        "NumPy",
        lambda X, _: np.log2((arr(X) + 0.5) * (1e6 / (arr(X).sum(1, keepdims=True) + 1))),
        _same,
        ONE_ROUTINE,
    )
    yield Call(
        "m_values",
        "wide",
        lambda X, _: pre.m_values(X),
        "SciPy",
        lambda X, _: special.logit(arr(X)) / np.log(2),
        _same,
        ONE_ROUTINE,
        lambda X: X / 20,
    )
    yield Call(
        "standardize",
        "wide",
        pre.Standardizer(),
        "scikit-learn",
        lambda X, _: StandardScaler().fit_transform(StandardScaler().fit_transform(arr(X).T).T),
        lambda a, b, d: _same(a, b * np.sqrt(1 - 1 / len(b)), d),
    )
    yield Call(
        "filter_genes",
        "wide",
        pre.GeneFilter(),
        "scikit-learn",
        lambda X, _: VarianceThreshold().fit_transform(X),
        _same,
    )
    yield Call(
        "average_replicates",
        "wide",
        lambda X, _: pre.average_replicates(X, _replicates(X)),
        "pandas",
        lambda X, _: pd.DataFrame(X).groupby(_replicates(X)).mean(),
        _same,
    )
    yield Call(
        "knn_impute",
        "narrow",
        pre.KNNImputer(),
        "impute",
        _r("impute", "impute.knn(X)$data"),
        None,
        change=partial(with_gaps, share=0.05),
    )
    yield Call(
        "QuantileNormalizer",
        "wide",
        pre.QuantileNormalizer(),
        "limma",
        _r("limma", "normalizeQuantiles(X)"),
        _same,
    )
    yield Call(
        "BatchAdjuster",
        "narrow",
        lambda X, d: pre.BatchAdjuster().fit_transform(X, batch=d.y),
        "sva",
        _r("sva", "ComBat(X, y)"),
        partial(_same, tolerance=1e-3),
    )


def _testing():
    de = differential
    yield Call(
        "t_test",
        "wide",
        lambda X, d: de.t_test(X, d.y),
        "statsmodels",
        lambda X, d: ttest_ind(
            np.asarray(X, float)[d.y == 1], np.asarray(X, float)[d.y == 0], usevar="unequal"
        )[1],
        _field("pvalue"),
    )
    yield Call(
        "moderated_t",
        "wide",
        lambda X, d: de.moderated_t(X, d.y),
        "limma",
        _r("limma", "eBayes(lmFit(X, cbind(1, y)))$p.value[, 2]"),
        _field("pvalue"),
    )
    yield Call(
        "permutation_test, 1,000",
        "narrow",
        lambda X, d: de.permutation_test(X, d.y, n_permutations=1000, rng=0),
        "NumPy",
        lambda X, d: numpy_peers.permutation_test(X, d.y, 1000),
        lambda a, b, d: _same([a.pvalue, a.pooled_pvalue, a.maxt_pvalue], b, d, 0.1),
    )
    data = "data <- list(x=X, y=y + 1, geneid=as.character(seq_len(nrow(X))), logged2=TRUE)"
    code = "fit <- samr(data, resp.type='Two class unpaired', nperms=100); "
    code += "samr.compute.delta.table(fit); fit$s0"
    yield Call(
        "sam, 100",
        "narrow",
        lambda X, d: de.sam(X, d.y, n_permutations=100, rng=0),
        "samr",
        _r("samr", code, data),
        _field("s0"),
    )


def _clustering():
    def grid(X, _):
        return min((_converged(X, g) for g in (1, 2, 3)), key=lambda model: model.bic(X))

    def students(X, _):
        from studenttmixture import EMStudentMixture

        model = EMStudentMixture(3, tol=1e-3 / len(X), max_iter=10_000, fixed_df=False, n_init=1)
        model.fit(np.asarray(X, float))

    # A default fit tries ten starts, so equal work with a peer's one is in the rows with one start.
    models = {
        "GaussianMixture": ("tall", (3,), "scikit-learn", lambda X, _: _converged(X), _as_likely),
        "StudentMixture": ("tall", (3,), "studenttmixture", students, None),
        "FactorMixture": (
            "wide",
            (2, 3),
            "NumPy, 100 steps",
            lambda X, _: numpy_peers.factor_mixture(X, 2, 3),
            None,
        ),
        "RepeatedMixture": (
            "tall",
            (3, list("aabbcc")),
            "scikit-learn's normal",
            lambda X, _: _converged(X),
            None,
        ),
    }
    for name, (shape, arguments, peer_name, peer, check) in models.items():
        model = partial(getattr(mixture, name), *arguments, random_state=0)
        yield Call(name, shape, model(), f"{peer_name}, one start", peer, check, None)
        yield Call(f"{name}, one start", shape, model(init_params="kmeans"), peer_name, peer, None)
    yield Call(
        "fit_columns",
        "narrow",
        lambda X, _: mixture.fit_columns(X, df="separate", rng=0),
        "NumPy",
        lambda X, _: numpy_t_mixtures(stats.zscore(np.asarray(X, float)), 2, 1),
        None,
    )
    yield Call(
        "select_model",
        "tall",
        lambda X, _: mixture.select_model(
            mixture.GaussianMixture(), X, {"n_components": [1, 2, 3]}, rng=0
        ),
        "scikit-learn",
        grid,
        lambda a, b, d: _same(a.best.bic(), b.bic(d.X), d, 0.01),
    )
    code = "mclustBootstrapLRT(t(X), 'VVV', nboot=19, maxG=1, verbose=FALSE)$p.value"
    for name, starts, peer_name, target in (
        ("bootstrap_lrt, 19", "auto", "mclust, one start", None),
        ("bootstrap_lrt, 19, one start", "kmeans", "mclust", 2.0),
    ):
        test = partial(mixture.bootstrap_lrt, mixture.GaussianMixture(init_params=starts))
        yield Call(
            name,
            "short",
            lambda X, _, test=test: test(X, n_bootstrap=19, rng=0),
            peer_name,
            _r("mclust", code),
            None,
            target,
        )
    yield Call(
        "screen_genes",
        "narrow",
        lambda X, _: cluster.screen_genes(X, rng=0),
        "NumPy, one start",
        lambda X, _: numpy_t_mixtures(stats.zscore(np.asarray(X, float)), 2, 1),
        None,
    )
    yield Call(
        "group_genes",
        "narrow",
        lambda X, _: cluster.group_genes(X, rng=0),
        "scikit-learn, ten starts",
        lambda X, _: sk_mixture.GaussianMixture(
            20,
            covariance_type="spherical",
            tol=1e-3 / X.shape[1],
            max_iter=10_000,
            n_init=10,
            random_state=0,
        ).fit(stats.zscore(np.asarray(X, float)).T),
        None,
    )
    yield Call(
        "KMeans",
        "tall",
        cluster.KMeans(random_state=0),
        "scikit-learn",
        lambda X, _: sk_cluster.KMeans(n_init=10, tol=1e-6, random_state=0).fit(X).inertia_,
        _field("inertia_", 0.05),
    )
    yield Call(
        "hierarchical",
        "wide",
        lambda X, _: cluster.hierarchical(X),
        "SciPy",
        lambda X, _: linkage(X, "average", "correlation"),
        _field("linkage"),
    )
    code = "clusGap(t(X), kmeans, 8, 10, d.power=2, verbose=FALSE, nstart=10, iter.max=99)$Tab[, 3]"
    yield Call(
        "gap_statistic, 10",
        "short",
        lambda X, _: cluster.gap_statistic(X, n_references=10, rng=0),
        "R's cluster",
        _r("cluster", code),
        _field("gap", 0.15),
    )
    yield Call(
        "clest, 2 splits",
        "short",
        lambda X, _: cluster.clest(X, n_splits=2, rng=0),
        "scikit-learn",
        lambda X, _: numpy_peers.clest_fits(X, 21 * 2),
        None,
    )


def _classification():
    linear = partial(SVC, kernel="linear", tol=1e-6)
    yield Call(
        "ShrunkenCentroids",
        "wide",
        classify.ShrunkenCentroids(),
        "scikit-learn",
        lambda X, d: NearestCentroid().fit(X, d.y),
        _same_classes,
    )
    data = "data <- list(x=X, y=factor(y))"
    yield Call(
        "ShrunkenCentroidsCV",
        "wide",
        classify.ShrunkenCentroidsCV(random_state=0),
        "pamr",
        _r("pamr", "pamr.cv(pamr.train(data), data)$threshold", data),
        _field("thresholds_"),
    )
    yield Call(
        "SupportVectorClassifier",
        "wide",
        classify.SupportVectorClassifier(),
        "scikit-learn",
        lambda X, d: linear().fit(X, d.y).coef_,
        _field("coef_", 1e-4),
    )
    yield Call(
        "SVMRFE",
        "wide",
        classify.SVMRFE(),
        "scikit-learn loop",
        lambda X, d: numpy_peers.halving_rfe(linear(), np.asarray(X), d.y),
        _similar_ranking,
    )
    yield Call(
        "FisherDiscriminant",
        "wide",
        classify.FisherDiscriminant(),
        "scikit-learn",
        lambda X, d: LinearDiscriminantAnalysis().fit(X, d.y),
        None,
    )
    yield Call(
        "WeightedVote",
        "wide",
        classify.WeightedVote(),
        "NumPy",
        lambda X, d: numpy_peers.vote_weights(X, d.y),
        lambda a, b, d: _same(a.weights_[a.support_], b[a.support_], d),
    )
    yield Call(
        "estimate_error",
        "wide",
        lambda X, d: validation.estimate_error(classify.SupportVectorClassifier(), X, d.y, rng=0),
        "scikit-learn",
        lambda X, d: np.mean(cross_val_predict(linear(), X, d.y, cv=10) != d.y),
        _field("error", 0.25),
    )
    yield Call(
        "selection_curve",
        "narrow",
        lambda X, d: validation.selection_curve(classify.SVMRFE(), X, d.y, rng=0),
        "scikit-learn loop",
        lambda X, d: [
            numpy_peers.halving_rfe(linear(), np.asarray(X)[keep], d.y[keep])
            for keep in np.arange(len(X)) % 10 != np.arange(10)[:, None]
        ],
        None,
    )


def _survival():
    def follow_up(d):
        return np.c_[d.time, d.event]

    surv = "s <- Surv(time, event); Z <- t(X); control <- coxph.control()"
    loop = "apply(X, 1, function(x) coxph.fit(matrix(x), s, NULL, NULL, NULL, control, NULL, "
    loop += "'efron', NULL, resid=FALSE)$coefficients)"
    yield Call(
        "cox",
        "tall",
        lambda X, d: survival.cox(X, d.time, d.event),
        "R survival",
        _r("survival", "coef(coxph(s ~ Z))", surv),
        _field("coef", 1e-4),
    )
    yield Call(
        "cox_screen",
        "narrow",
        lambda X, d: survival.cox_screen(X, d.time, d.event),
        "R survival",
        _r("survival", loop, surv),
        _field("coef", 1e-4),
    )
    for model, by_pls in (
        (survival.SupervisedPCA(random_state=0), False),
        (survival.PLSCox(random_state=0), True),
    ):
        yield Call(
            type(model).__name__,
            "wide",
            lambda X, d, m=model: m.fit(X, follow_up(d)),
            "NumPy",
            lambda X, d, m=model, by_pls=by_pls: numpy_peers.tuned_risk_model(
                X, d.time, d.event, m.n_genes, np.max(m.n_components), by_pls
            ),
            None,
        )
    code = "survfit(s ~ y); survdiff(s ~ y); coef(coxph(s ~ y))"
    yield Call(
        "cluster_prognosis",
        "tall",
        lambda _, d: survival.cluster_prognosis(d.y, d.time, d.event).cox,
        "R survival",
        _r("survival", code, surv),
        _field("coef", 1e-4),
    )


def calls():
    for subject in (_preprocessing, _testing, _clustering, _classification, _survival):
        yield from subject()
