import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastmix.cluster import EmmixGene, clest, gap_statistic, group_genes, screen_genes
from fastmix.datasets import simulate_study
from fastmix.mixture import bootstrap_lrt
from tests.support import same_partition, standardised


@pytest.mark.parametrize("seed", range(3))
def test_colon_screen(public, seed):
    result = screen_genes(standardised(np.log(public("colon").X), 1, 0), rng=seed)
    assert 360 <= result.support.sum() <= 480
    assert result.statistic.max() == pytest.approx(35, abs=3)


def test_each_rule_of_the_screen():
    quantiles = np.sort(np.random.default_rng(0).normal(size=6000))[50::100]
    noise, i = np.random.default_rng(0).permutation(quantiles), np.arange(60)
    X = np.c_[
        noise,
        noise + 9 * (i < 20),
        noise + 30 * (i < 6),
        noise + 9 * (i < 30) + 300 * (i < 6),
        0 * i,
    ]
    result = screen_genes(X, rng=0)
    assert result.support.tolist() == [False, True, False, True, False]
    assert np.isnan(result.statistic_three).tolist() == [True, True, False, False, True]
    assert result.to_frame().status.tolist() == ["ok"] * 4 + ["constant"]


def test_groups_are_ranked_and_their_metagenes_are_means():
    rng = np.random.default_rng(0)
    profiles = np.c_[rng.normal(size=50), 4.0 * (np.arange(50) % 2), rng.normal(size=50)]
    X = (profiles.repeat(10, axis=1) + rng.normal(0, 0.2, (50, 30))) * rng.lognormal(size=30)
    result = group_genes(X, 3, rng=0)
    assert same_partition(result.groups, np.arange(30) // 10)
    assert (result.groups[10:20] == 0).all()
    assert_allclose(result.metagenes[:, 0], standardised(X, 0)[:, 10:20].mean(axis=1))
    assert_allclose(result.transform(X[:3]), result.metagenes[:3])
    assert result.to_frame().genes[0] == list(range(10, 20))
    assert len(group_genes(np.c_[X[:, :2], X[:, :2]], 9).sizes) == 2


@pytest.mark.parametrize("options", [{}, {"features": "top_genes"}, {"df": "shared"}])
@pytest.mark.parametrize(("g", "seed"), [(2, 0), (2, 1), (3, 2)])
def test_planted_clusters_are_recovered_and_predicted(options, g, seed):
    study = simulate_study(100, 600, n_classes=g, effect=5, rng=seed)
    X = study.to_frame()
    model = EmmixGene(g, random_state=0, **options).fit(X.iloc[study.train])
    assert same_partition(model.predict(X.iloc[:, ::-1]), study.y)
    assert_array_equal(model.predict(X.iloc[study.train[:1]]), model.labels_[:1])
    assert_array_equal(model.gene_groups_ >= 0, model.support_)
    assert model.support_[study.changed].mean() > 0.9
    assert model.group_table().genes[0][0] in study.feature_names[study.changed]
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X), model.transform(X))


def test_one_group_can_drive_the_clustering():
    study = simulate_study(60, 400, effect=6, rng=0)
    assert same_partition(EmmixGene(2, features=0, random_state=0).fit_predict(study.X), study.y)


def test_no_gene_passing_is_an_error():
    with pytest.raises(ValueError, match="No gene passes"):
        EmmixGene(threshold=500).fit(simulate_study(rng=0).X[:, :20])


@pytest.mark.parametrize(("effect", "n_clusters"), [(0, 1), (6, 2)])
def test_the_screen_is_repeated_in_each_replicate(effect, n_clusters):
    X = simulate_study(48, 80, n_changed=20, effect=effect, correlation=0, rng=0).X
    model = EmmixGene(n_groups=5, min_size=4, n_init=1)
    assert (bootstrap_lrt(model, X, n_bootstrap=19, rng=0).pvalue <= 0.05) == (n_clusters == 2)
    assert gap_statistic(X, model, max_clusters=3, n_references=10, rng=0).n_clusters == n_clusters
    assert clest(X, model, max_clusters=2, n_splits=3, rng=0).n_clusters == n_clusters
