"""The figures of classifiers show their fits."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from fastmix import plot
from fastmix.classify import ShrunkenCentroids, ShrunkenCentroidsCV
from fastmix.mixture import GaussianMixture
from fastmix.validation import selection_curve
from tests.plot.support import legend_texts, marked, rendered_texts, rings, tick_texts


def test_error_against_threshold(three, ax):
    model = ShrunkenCentroidsCV([9, 0, 3, 6], random_state=0).fit(three.X, three.y)
    plot.error_curve(model, ax=ax)
    path = model.path_table().sort_index()
    assert_allclose(ax.lines[0].get_xydata(), np.c_[path.index, path.error])
    assert_allclose(marked(ax, "s")[:, 1], path.error_B)
    assert ax.lines[-1].get_xdata()[0] == model.threshold_
    assert tick_texts(ax.child_axes[0].xaxis) == [str(count) for count in path.n_selected]


def test_error_against_gene_count(three, ax):
    curve = selection_curve(ShrunkenCentroids(), three.X, three.y, internal=True, rng=0)
    external, internal, best = plot.error_curve(curve, by_class=False, ax=ax).lines
    assert_allclose(external.get_xydata(), np.c_[curve.n_features, curve.external][::-1])
    assert_allclose(internal.get_ydata(), curve.internal[::-1])
    assert best.get_xdata()[0] == curve.best_n_features
    assert_allclose(marked(plot.error_curve(curve), "^")[:, 1], curve.class_error[::-1, 2])


def test_centroids(three, ax):
    model = ShrunkenCentroids(2).fit(three.to_frame(), three.y)
    names = tick_texts(plot.centroids(model, max_genes=10, ax=ax).yaxis)
    table = model.gene_table().head(10)
    assert sorted(names) == sorted(table.index)
    lengths = [
        [np.diff(p.vertices[:2, 0]).item() for p in bars.get_paths()]
        for bars in ax.collections[1:6:2]
    ]
    assert_allclose(lengths, table.loc[names].T, atol=1e-12)
    assert ax.get_ylabel() == f"10 strongest of {model.support_.sum()} genes"
    empty = plot.centroids(ShrunkenCentroids(99).fit(three.X, three.y))
    assert "No gene survives the threshold" in rendered_texts(empty.figure)


def test_class_probabilities(three, ax):
    X, seen = three.to_frame().loc[:, ~three.changed].iloc[:, :4], three.y != "C"
    model = ShrunkenCentroids().fit(X[seen], three.y[seen])
    plot.class_probabilities(model, X, pd.Series(three.y, X.index).iloc[::-1], ax=ax)
    probabilities, wrong = model.predict_proba(X), seen & (model.predict(X) != three.y)
    assert_allclose(marked(ax, "s")[15:30, 1], np.sort(probabilities[three.y == "B", 1])[::-1])
    assert_allclose(np.sort(rings(ax)[:, 1]), np.sort(probabilities[wrong].max(axis=1)))
    assert legend_texts(ax) == ["A", "B", f"Misclassified ({wrong.sum()} of 30)"]
    assert tick_texts(ax.xaxis) == ["A", "B", "C"]


def test_cluster_probabilities(three, ax):
    X = three.X[:, :1]
    model = GaussianMixture(2, covariance_type="tied", random_state=0).fit(X)
    plot.class_probabilities(model, X, three.y, min_probability=0.8, ax=ax)
    assert_allclose(np.sort(marked(ax, "o")[:, 1]), np.sort(model.predict_proba(X)[:, 0]))
    assert legend_texts(ax) == ["Cluster 0", "Cluster 1", "Probability 0.8"]
