"""The figures of samples, clusters and mixtures show their data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fastmix import plot
from fastmix.cluster import EmmixGene, gap_statistic, group_genes, hierarchical
from fastmix.mixture import FactorMixture, GaussianMixture, StudentMixture, select_model
from fastmix.preprocess import standardize
from tests.plot.support import legend_texts, marked, rendered_texts, rings, tick_texts


@pytest.fixture(scope="module")
def blobs():
    rng = np.random.default_rng(0)
    return rng.standard_t(5, (300, 4)) @ rng.normal(size=(4, 4)) + 9 * (np.arange(300) % 2)[:, None]


def test_heatmap_follows_its_trees(three, ax):
    X = three.to_frame()
    shuffled = pd.Series(three.y, X.index).iloc[::-1]
    plot.heatmap(X, shuffled, max_genes=15, ax=ax)
    Z = standardize(X.loc[:, X.var().rank(ascending=False) <= 15], by="genes")
    samples, genes = hierarchical(Z), hierarchical(Z.T)
    assert_allclose(ax.images[0].get_array(), Z.to_numpy()[samples.order][:, genes.order].T)
    assert tick_texts(ax.yaxis) == Z.columns[genes.order].tolist()
    assert tick_texts(ax.xaxis) == Z.index[samples.order].tolist()
    left, _, bar, top, _ = ax.child_axes
    colours = list(map(tuple, bar.images[0].get_array()[0].data))
    assert len(set(colours)) == len(set(zip(colours, three.y[samples.order], strict=True))) == 3
    branches = np.array(top.collections[0].get_segments())
    assert_allclose(branches[:, 1, 1], samples.linkage[:, 2])
    assert_allclose(
        branches[0, 1:3, 0], samples.order.argsort()[samples.linkage[0, :2].astype(int)] + 0.5
    )
    assert left.get_ylim() == ax.get_ylim()


def test_heatmap_without_trees_takes_gaps(three, ax):
    X, genes = three.to_frame(), three.feature_names[[7, 2]]
    X.iloc[3, 2] = np.nan
    plot.heatmap(X, three.y, genes=genes, scale="centre", sample_tree=False, gene_tree=False, ax=ax)
    centred = (X[genes] - X[genes].mean()).to_numpy()[three.y.argsort(kind="stable")]
    assert_allclose(ax.images[0].get_array().filled(np.nan), centred.T)
    with pytest.raises(ValueError, match=r"NaN at row 3, column 2.*gene_tree=False"):
        plot.heatmap(X)


def test_heatmap_of_odd_genes(three, ax):
    X = three.X[:, :5] * [1, 0, 1, 1, 1]
    assert plot.heatmap(X, ax=ax).get_ylabel() == "4 most varied of 5 genes"
    assert plot.heatmap(X, genes=[0]).images[0].get_array().shape == (1, len(X))
    for options, message in [
        ({"genes": np.zeros(5, bool)}, "selects no gene"),
        ({"genes": ["TP53"]}, "genes has 'TP53'"),
        ({"genes": [1]}, "constant"),
        ({"sample_tree": hierarchical(X[:4])}, "4 leaves, but needs 45"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot.heatmap(X, **options)


def test_pca(three, ax):
    plot.pca(three.X, three.y, components=(1, 3), ax=ax)
    left, sizes, _ = np.linalg.svd(three.X - three.X.mean(axis=0), full_matrices=False)
    assert_allclose(np.abs(marked(ax, "s")), np.abs(left * sizes)[three.y == "B"][:, [0, 2]])
    assert ax.get_ylabel() == f"PC3 ({sizes[2] ** 2 / np.sum(sizes**2):.1%} of variance)"
    with pytest.raises(ValueError, match="counted from 1"):
        plot.pca(three.X, components=(0, 1))


def test_gene_groups_average_to_the_metagenes(three, ax):
    model = EmmixGene(3, 4, random_state=0).fit(three.X)
    plot.gene_groups(model, three.X, groups=[2, 0], ax=ax)
    expected = model.metagenes_[np.lexsort([model.metagenes_[:, 2], model.labels_])][:, [2, 0]].T
    assert_allclose([image.get_array().mean(axis=0) for image in ax.images], expected)
    assert [line.get_xdata()[0] for line in ax.lines] == np.bincount(model.labels_).cumsum()[
        :2
    ].tolist()
    stems = np.array(plot.metagenes(model, three.X, groups=[2, 0]).collections[1].get_segments())
    assert_allclose(stems[:, 1, 1] - stems[:, 0, 1], expected.ravel())
    with pytest.raises(ValueError, match="from 0 to 3"):
        plot.metagenes(model, three.X, groups=4)


def test_metagenes_by_class(three, ax):
    groups = group_genes(three.X, 3, rng=0)
    plot.metagenes(groups, three.X, three.y, groups=1, ax=ax)
    assert_allclose(marked(ax, "^")[:, 1], np.sort(groups.metagenes[three.y == "C", 1]))


@pytest.mark.parametrize(
    "model",
    [
        *(
            GaussianMixture(covariance_type=kind)
            for kind in ("full", "tied", "diag", "tied_spherical")
        ),
        StudentMixture(df=4),
        FactorMixture(),
        FactorMixture(loadings="common", df=6),
    ],
    ids=repr,
)
def test_an_ellipse_encloses_its_share(blobs, model, ax):
    model.set_params(n_components=2, random_state=0, tol=1e-3).fit(blobs)
    plot.mixture_contours(model, blobs, features=(3, 1), levels=[0.8], ax=ax)
    drawn, component = model.sample(20_000, rng=0)
    ellipses = [line.get_path() for line in ax.lines if line.get_linestyle() != "None"]
    shares = [
        e.contains_points(drawn[component == k][:, [3, 1]]).mean() for k, e in enumerate(ellipses)
    ]
    assert_allclose(shares, [0.8, 0.8], atol=0.015)
    assert_allclose(marked(ax, "s"), blobs[model.predict(blobs) == 1][:, [3, 1]])


def test_density_contours(blobs, ax):
    model = StudentMixture(2, random_state=0).fit(blobs[:, :2])
    plot.mixture_contours(model, blobs[:, :2], kind="density", levels=[0.9], ax=ax)
    heights = model.score_samples(ax.collections[0].get_paths()[0].vertices)
    drawn = model.score_samples(model.sample(20_000, rng=0)[0])
    assert_allclose(stats.percentileofscore(drawn, heights), 10, atol=0.8)


def test_bic_curve(blobs, ax):
    grid = {"n_components": [2, 1, 3, 400], "covariance_type": ["full", "diag"]}
    result = select_model(GaussianMixture(), blobs, grid, rng=0)
    plot.bic_curve(result, ax=ax)
    diagonal = result.table.query("covariance_type == 'diag'").sort_values("n_components")
    assert_allclose(marked(ax, "s"), diagonal[["n_components", "bic"]])
    assert_allclose(rings(ax), [[result.best.n_components, result.best.bic()]])
    assert legend_texts(ax) == ["full", "diag", "Least BIC", "2 failed fits left out"]
    shown = rendered_texts(plot.bic_curve(result, criterion="aic", along="covariance_type").figure)
    assert {"diag", "n_components=3", "Least AIC"} <= set(shown)


def test_gap_curve(blobs, ax):
    result = gap_statistic(blobs, max_clusters=4, n_references=4, rng=0)
    bars = np.array(plot.gap_curve(result, ax=ax).collections[0].get_segments())[:, :, 1]
    assert_allclose(bars, result.gap[:, None] + np.outer(result.standard_error, [-1, 1]))
    assert_allclose(rings(ax), [[result.n_clusters, result.gap[result.n_clusters - 1]]])


def test_genes_are_chosen_by_name():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 4)), columns=[2, 901, 7157, 900])
    for genes in ([7157, 901], pd.Series([True, False, True, False], [7157, 2, 901, 900])):
        texts = rendered_texts(plot.heatmap(X, genes=genes).figure)
        assert {"900", "901", "7157"}.intersection(texts) == {"901", "7157"}
    with pytest.raises(ValueError, match="3, which is not"):
        plot.heatmap(X, genes=[3, 2])
    long = X.rename(columns={900: "x" * 200})
    assert "x" * 35 + "…" in rendered_texts(plot.heatmap(long).figure)
