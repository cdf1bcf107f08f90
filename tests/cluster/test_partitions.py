import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn.cluster import AgglomerativeClustering

from fastmix._core import merge_tree
from fastmix.cluster import KMeans, clest, gap_statistic, hierarchical
from fastmix.mixture import GaussianMixture
from tests.support import same_partition


def planted(g, d, seed=0, n=90):
    rng = np.random.default_rng(seed)
    centres = (np.arange(d) % g == np.arange(g)[:, None]) * 9 / np.sqrt(d / g) * d**0.1
    return centres[np.arange(n) % g] + rng.normal(size=(n, d))


@pytest.mark.kernel
@pytest.mark.parametrize("d", [3, 200])
@pytest.mark.parametrize(
    ("metric", "method"),
    [
        ("correlation", "average"),
        ("correlation", "single"),
        ("euclidean", "ward"),
        ("euclidean", "weighted"),
        ("euclidean", "complete"),
    ],
)
def test_hierarchical_matches_scipy(d, metric, method, monkeypatch):
    monkeypatch.setattr(merge_tree, "_TURN", 1000)
    X = planted(3, d)
    X[1] = X[0] + 1e-7 * X[2]
    tree, expected = hierarchical(X, metric=metric, method=method), linkage(X, method, metric)
    assert_allclose(tree.linkage, expected, rtol=1e-6, atol=1e-14)
    assert same_partition(tree.labels(5), fcluster(expected, 5, "maxclust"))
    assert sorted(tree.order) == list(range(90))


@pytest.mark.kernel
@given(st.integers(2, 19), st.integers(0, 99), st.sampled_from(["average", "single", "complete"]))
def test_each_merge_joins_the_closest_clusters_even_among_ties(n, seed, method):
    X = np.random.default_rng(seed).integers(3, size=(n, 2))
    distances, clusters = cdist(X, X), {i: [i] for i in range(n)}
    combine = {"average": np.mean, "single": np.min, "complete": np.max}[method]

    def between(a, b):
        return combine(distances[np.ix_(clusters[a], clusters[b])])

    merges = hierarchical(X, metric="euclidean", method=method).linkage
    for i, (a, b, height, size) in enumerate(merges):
        closest = min(between(c, d) for c in clusters for d in clusters if c < d)
        assert_allclose([between(a, b), closest], height, atol=1e-12)
        clusters[n + i] = clusters.pop(a) + clusters.pop(b)
        assert size == len(clusters[n + i])


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones((3, 4)), {}, "Row 0 of X is constant"),
        (np.eye(3), {"method": "ward"}, "needs metric='euclidean'"),
        (np.eye(3) * np.nan, {}, "NaN at row 0"),
        (np.zeros((10**6, 1)), {}, "would need"),
    ],
)
def test_hierarchical_refuses(X, options, message):
    with pytest.raises(ValueError, match=message):
        hierarchical(X, **options)


@pytest.mark.parametrize(("n", "d"), [(90, 2), (5000, 5), (300, 300), (60, 900)])
def test_kmeans_ends_at_a_fixed_point(n, d):
    X, weights = planted(1, d, n=n), np.arange(n) % 3 + 1.0
    model, other = (
        KMeans(4, tol=0, random_state=0, n_threads=k).fit(X, sample_weight=weights) for k in (1, 2)
    )
    distances = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert model.inertia_ == pytest.approx(weights @ distances.min(axis=1))
    means = [np.average(X, axis=0, weights=weights * (model.labels_ == k)) for k in range(4)]
    assert_allclose(model.cluster_centers_, means)
    assert_array_equal(model.cluster_centers_, other.cluster_centers_)


@pytest.mark.parametrize("d", [4, 300])
@pytest.mark.parametrize("g", [1, 2, 3])
def test_gap_and_clest_find_the_planted_number(g, d):
    assert gap_statistic(planted(g, d), max_clusters=5, n_references=20, rng=0).n_clusters == g
    assert clest(planted(g, d), max_clusters=4, n_splits=10, rng=0).n_clusters == g


@pytest.mark.parametrize(
    "clusterer",
    [
        GaussianMixture(covariance_type="tied"),
        AgglomerativeClustering(),
        lambda X, k: hierarchical(X, metric="euclidean").labels(k),
    ],
)
def test_any_clusterer_on_any_thread_count(clusterer):
    one, two = (
        gap_statistic(planted(3, 4), clusterer, max_clusters=4, n_references=9, rng=0, n_threads=k)
        for k in (1, 2)
    )
    assert one.n_clusters == 3
    assert_array_equal(one.to_frame(), two.to_frame())
