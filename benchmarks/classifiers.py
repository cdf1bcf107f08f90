"""Support vector machines, RFE, Fisher's rule and error estimates."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose

from benchmarks.data import colon_or_similar, size, study
from benchmarks.harness import Case, Peer
from fastmix._core.resampler import halving
from fastmix.classify import SVMRFE, FisherDiscriminant, ShrunkenCentroids, SupportVectorClassifier
from fastmix.validation import estimate_error, selection_curve


def _svc(**options):
    from sklearn.svm import SVC

    return SVC(**{"kernel": "linear", **options})


def _one_at_a_time(X, y):
    def peer(tol=1e-3):
        from sklearn.feature_selection import RFE

        return RFE(_svc().set_params(tol=tol), n_features_to_select=1).fit(X, y)

    def same_ranking(ours, _):
        """The peer is timed at its default tolerance, at which near ties fall differently."""
        assert np.corrcoef(ours.ranking_, peer(tol=1e-9).ranking_)[0, 1] > 0.9999

    run = partial(SVMRFE(1, schedule="one").fit, X, y)
    return Case(
        f"SVM-RFE, one gene at a time, {size(X)}",
        run,
        [Peer("scikit-learn", peer, same_ranking, 30)],
    )


def _folds(n):
    return [(np.flatnonzero(np.arange(n) % 10 != k), np.arange(k, n, 10)) for k in range(10)]


def _external_cv(X, y):
    def peer():
        sizes = halving(X.shape[1])
        wrong = np.zeros(len(sizes))
        for train, test in _folds(len(X)):
            genes = np.arange(X.shape[1])
            for i, count in enumerate(sizes):
                genes = genes[:count]
                machine = _svc().fit(X[np.ix_(train, genes)], y[train])
                wrong[i] += np.sum(machine.predict(X[np.ix_(test, genes)]) != y[test])
                genes = genes[np.argsort(-np.abs(machine.coef_[0]))]
        return wrong / len(X)

    def same_curve(ours, theirs):
        assert_allclose(ours.external, theirs, atol=0.05)

    run = partial(selection_curve, SVMRFE(), X, y, cv=_folds(len(X)))
    return Case(
        f"External CV of halving RFE, {size(X)}",
        run,
        [Peer("scikit-learn loop", peer, same_curve, 15)],
    )


def _single_fits(X, y, kernels):
    def same_scores(ours, theirs, least=0.995):
        assert np.mean(ours.predict(X) == theirs.predict(X)) > least

    def lda():
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        return LinearDiscriminantAnalysis().fit(X, y)

    for kernel in kernels:
        peer = Peer(
            "scikit-learn",
            lambda kernel=kernel: _svc(kernel=kernel, tol=1e-6).fit(X, y),
            same_scores,
        )
        yield Case(
            f"SVM, {kernel}, {size(X)}",
            partial(SupportVectorClassifier(kernel=kernel).fit, X, y),
            [peer],
        )
    # The peer divides S by n, not n - g; with more genes than samples it is another rule.
    check = partial(same_scores, least=0.95) if len(X) > X.shape[1] else None
    yield Case(
        f"Fisher, {size(X)}",
        partial(FisherDiscriminant().fit, X, y),
        [Peer("scikit-learn", lda, check)],
    )


def _estimates(X, y):
    for ours, theirs in (
        (SupportVectorClassifier(), _svc),
        (ShrunkenCentroids(1), partial(ShrunkenCentroids, 1)),
    ):

        def peer(theirs=theirs):
            from sklearn.model_selection import cross_val_predict

            return np.mean(cross_val_predict(theirs(), X, y, cv=_folds(len(X))) != y)

        run = partial(estimate_error, ours, X, y, cv=_folds(len(X)))
        check = Peer("cross_val_predict", peer, lambda a, b: assert_allclose(a.error, b, atol=0.01))
        yield Case(f"10-fold error of {type(ours).__name__}, {size(X)}", run, [check])


def cases(quick):
    yield _one_at_a_time(*colon_or_similar(quick))
    X, y = study(*((40, 300) if quick else (200, 20_000)))
    yield _external_cv(X, y)
    yield from _estimates(X, y)
    for n, p in (
        [(60, 20)] if quick else [(200, 20_000), (62, 2000), (50, 20), (1000, 40), (6000, 40)]
    ):
        yield from _single_fits(*study(n, p), ("linear", "rbf"))
