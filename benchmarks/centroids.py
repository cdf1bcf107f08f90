"""Nearest shrunken centroids."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose

from benchmarks.data import layouts, size, study
from benchmarks.harness import Case, Peer
from benchmarks.r_peers import run_r
from fastmix.classify import ShrunkenCentroids, ShrunkenCentroidsCV


def _nearest_centroid(threshold=None):
    from sklearn.neighbors import NearestCentroid

    return NearestCentroid(shrink_threshold=threshold, priors="empirical")


def _grid(X, y, thresholds, splits):
    from sklearn.model_selection import GridSearchCV

    grid = {"shrink_threshold": np.maximum(thresholds, 1e-9)}
    return GridSearchCV(_nearest_centroid(), grid, cv=splits).fit(X, y)


def _cross_validation(X, y, is_headline):
    fold = np.argsort(np.argsort(y, kind="stable")) % 10
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(10)]
    model = ShrunkenCentroidsCV(cv=splits)
    code = """
        fit <- pamr.train(data); cv <- pamr.cv(fit, data, folds=split(seq_along(y), fold))
        cv$threshold"""
    pamr = partial(run_r, "pamr", code, "data <- list(x=X, y=factor(y))", X=X, y=y, fold=fold)

    def same_path(ours, theirs):
        """pamr.cv reuses m_k from all samples, so compare with pamr refitted in each fold."""
        assert_allclose(ours.thresholds_, theirs)
        code = """
            wrong <- sapply(split(seq_along(y), fold), function(test) {
                fit <- pamr.train(list(x=X[, -test], y=factor(y)[-test]))
                sapply(at, function(t) sum(pamr.predict(fit, X[, test], t) != factor(y)[test]))
            })
            rowSums(wrong) / length(y)"""
        refitted = run_r("pamr", code, X=X, y=y, fold=fold, at=theirs[:15]).answer
        assert_allclose(ours.cv_error_[:15], refitted)

    def similar_best(ours, theirs):
        """scikit-learn's rule does not scale genes in the same way."""
        assert abs(ours.cv_error_.min() - (1 - theirs.best_score_)) < 0.1

    peers = [Peer("pamr", pamr, same_path, 100 if is_headline else 2)]
    if is_headline:
        grid = partial(_grid, X, y, model.fit(X, y).thresholds_, splits)
        peers.append(Peer("scikit-learn grid", grid, similar_best, 300))
    return Case(f"Centroids, {size(X)}, 30 thresholds, 10 folds", partial(model.fit, X, y), peers)


def _one_fit(X, y, label, target):
    def same_classes(ours, theirs):
        assert np.mean(ours.predict(X) == theirs.predict(X)) > 0.9

    peer = Peer("scikit-learn", lambda: _nearest_centroid(0.5).fit(X, y), same_classes, target)
    return Case(
        f"Centroids, {size(X)}, one fit{label}", lambda: ShrunkenCentroids(0.5).fit(X, y), [peer]
    )


def cases(quick):
    for position, (n, p) in enumerate([(40, 600)] if quick else [(200, 20_000), (63, 2308)]):
        X, y = study(n, p, n_classes=4)
        yield _cross_validation(X, y, position == 0)
        yield _one_fit(X, y, "", 4 if position == 0 else 2)
        for name, other in layouts(X) if position == 0 else ():
            yield _one_fit(other, y, f", {name}", 2)
