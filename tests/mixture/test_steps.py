"""Single steps against the references; whole runs would amplify rounding."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastmix.mixture import FactorMixture, GaussianMixture
from fastmix.mixture._covariance import COVARIANCE_TYPES
from tests.reference import mixtures as reference
from tests.support import around, seeds, thread_counts

pytestmark = [pytest.mark.kernel, pytest.mark.filterwarnings("ignore:EM did not converge")]

ONE_STEP = {"max_iter": 1, "tol": 0, "accelerate": False}
kinds = st.sampled_from(list(COVARIANCE_TYPES))


def setting(seed, n, p, g):
    rng = np.random.default_rng(seed)
    X = np.asarray(
        rng.normal(size=(n, p)) * rng.uniform(0.8, 1.2, p) + 3, order="CF"[seed % 3 == 0]
    )
    sample_weight = rng.uniform(0.5, 2, n) if seed % 2 else None
    return (
        rng,
        X,
        sample_weight,
        rng.dirichlet(np.full(g, 9)),
        rng.normal(3, 0.5 / np.sqrt(p), (g, p)),
    )


def assert_scores(model, X, sample_weight, covariances):
    fitted = model.weights_, model.means_, covariances
    log_density = reference.log_density(X, *fitted)
    posterior = reference.responsibilities(X, *fitted)
    assert_allclose(model.score_samples(X), log_density, rtol=1e-9)
    assert_allclose(model.predict_proba(X), posterior, atol=1e-8)
    assert_array_equal(model.predict(X), posterior.argmax(axis=1))
    weights = 1 if sample_weight is None else sample_weight
    assert_allclose(model.log_likelihood_, np.sum(weights * log_density), rtol=1e-9)
    assert_allclose(
        model.icl(X) - model.bic(X), -2 * np.log(posterior.max(axis=1)).sum(), atol=1e-6
    )


@given(
    seeds,
    around(32, 64, 128, 256, least=8),
    around(8, 16, 48, 64),
    st.integers(1, 5),
    kinds,
    thread_counts,
)
@example(0, 9001, 11, 4, "full", 2)
@example(1, 9001, 21, 4, "tied", 2)
@example(2, 700, 513, 3, "diag", 2)
@example(3, 130, 257, 3, "tied_spherical", 2)
@example(4, 300, 131, 2, "full", 2)
def test_normal_step(seed, n, d, g, kind, n_threads):
    rng, X, sample_weight, weights, means = setting(seed, n, d, g)
    shape = COVARIANCE_TYPES[kind].shape(g, d)
    precisions = 1 + rng.uniform(-0.3, 0.3, shape) / np.sqrt(d)
    if kind in ("full", "tied"):
        root = np.eye(d) + rng.normal(0, 0.2 / d, shape)
        precisions = root @ root.mT
    ridge = 0.01 if n < 3 * d or seed % 5 == 0 else None
    model = GaussianMixture(
        g,
        covariance_type=kind,
        reg_covar=ridge,
        weights_init=weights,
        means_init=means,
        precisions_init=precisions,
        n_threads=n_threads,
        **ONE_STEP,
    ).fit(X, sample_weight=sample_weight)

    shares = reference.responsibilities(
        X, weights, means, np.linalg.inv(reference.dense(precisions, kind, g, d))
    )
    expected = reference.m_step(
        X, shares if sample_weight is None else shares * sample_weight[:, None], kind
    )
    covariances = reference.dense(model.covariances_, kind, g, d)
    assert_allclose(model.weights_, expected[0], rtol=1e-10)
    assert_allclose(model.means_, expected[1], rtol=1e-10)
    assert_allclose(covariances, expected[2] + (ridge or 0) * np.eye(d), atol=1e-10)
    assert_allclose(
        reference.dense(model.precisions_, kind, g, d) @ covariances, [np.eye(d)] * g, atol=1e-8
    )
    assert_scores(model, X, sample_weight, covariances)


@given(
    seeds,
    around(32, 256, least=9),
    around(16, 256, least=3),
    st.integers(1, 3),
    st.integers(1, 11),
    st.booleans(),
    thread_counts,
)
@example(0, 3001, 37, 3, 4, True, 2)
@example(1, 1500, 300, 2, 6, False, 2)
@example(2, 61, 1030, 2, 4, False, 2)
@example(4, 300, 530, 2, 3, True, 2)
def test_factor_step(seed, n, p, g, q, shared, n_threads):
    q = min(q, p - 1, n // g - 2)
    rng, X, sample_weight, weights, means = setting(seed, n, p, g)
    loadings = rng.normal(0, 0.5 / np.sqrt(p), (g, p, q))
    uniquenesses = 1 + rng.uniform(-0.3, 0.3, (1 if shared else g, p)) / np.sqrt(p) * np.ones(
        (g, 1)
    )
    model = FactorMixture(
        g,
        q,
        uniqueness="shared" if shared else "separate",
        weights_init=weights,
        means_init=means,
        loadings_init=loadings,
        uniquenesses_init=uniquenesses,
        n_threads=n_threads,
        **ONE_STEP,
    ).fit(X, sample_weight=sample_weight)

    counts = np.ones(n) if sample_weight is None else sample_weight
    expected = reference.aecm_step(X, counts, weights, means, loadings, uniquenesses, shared)
    covariances = reference.factor_covariances(model.loadings_, model.uniquenesses_)
    assert_allclose(model.weights_, expected[0], rtol=1e-9)
    assert_allclose(model.means_, expected[1], rtol=1e-9)
    assert_allclose(model.uniquenesses_, expected[3], rtol=1e-8)
    assert_allclose(covariances, reference.factor_covariances(*expected[2:]), atol=1e-9)
    assert_scores(model, X, sample_weight, covariances)

    gram = model.loadings_.mT @ (model.loadings_ / model.uniquenesses_[:, :, None])
    assert_allclose(gram, gram * np.eye(q), atol=1e-9)
    factors = (X - model.means_[:, None]) @ np.linalg.solve(covariances, model.loadings_)
    assert_allclose(
        model.transform(X), np.einsum("nk,knq->nq", model.predict_proba(X), factors), atol=1e-8
    )


@given(seeds, around(32, 256, least=30), around(8, 48), kinds)
def test_a_given_partition_starts_from_its_own_moments(seed, n, d, kind):
    X, labels = setting(seed, n, d, 3)[1], np.arange(n) % 3
    model = GaussianMixture(
        3, covariance_type=kind, labels_init=labels, max_iter=0, reg_covar=0.1
    ).fit(X)
    expected = reference.m_step(X, np.eye(3)[labels], kind)
    assert_allclose(model.means_, expected[1])
    assert_allclose(
        reference.dense(model.covariances_, kind, 3, d), expected[2] + 0.1 * np.eye(d), atol=1e-10
    )


@pytest.mark.parametrize("d", [3, 300])
@pytest.mark.parametrize("method", ["kmeans", "k-means++"])
def test_starts_find_separate_clusters(d, method):
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 100, (7, d))
    X = centres[np.arange(500) % 7] + rng.normal(size=(500, d))
    model = GaussianMixture(
        7, covariance_type="diag", init_params=method, max_iter=0, random_state=0
    ).fit(X)
    expected = np.array([X[k::7].mean(axis=0) for k in range(7)])
    assert_allclose(np.sort(model.means_, axis=0), np.sort(expected, axis=0))
