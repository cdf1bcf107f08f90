import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from fastmix import steps
from fastmix.classify import ShrunkenCentroids
from fastmix.mixture import GaussianMixture
from fastmix.mixture._covariance import COVARIANCE_TYPES
from tests.reference import differential, mixtures
from tests.reference.centroids import shrunken_centroids
from tests.support import around, seeds, thread_counts

kinds = st.sampled_from(list(COVARIANCE_TYPES))
layouts = st.sampled_from([np.asarray, np.asfortranarray, lambda X: X.astype("f4")])


def normals(rng, g, d, kind):
    roots = rng.normal(size=(g, d, d + 3))
    covariances = roots @ roots.mT / d + np.eye(d)
    if not kind.endswith(("full", "tied")):
        covariances = rng.uniform(1, 2, (g, d) if kind.endswith("diag") else g)
    return (
        rng.dirichlet(np.full(g, 9)),
        rng.normal(0, 2 / np.sqrt(d), (g, d)),
        covariances[0] if kind.startswith("tied") else covariances,
    )


def analyzers(rng, g, p, q, shared=True):
    uniquenesses = rng.uniform(1, 2, (g, p))
    uniquenesses[:] = uniquenesses[0] if shared else uniquenesses
    means, loadings = rng.normal(0, 1 / np.sqrt(p), (g, p)), rng.normal(0, 0.3, (g, p, q))
    return rng.dirichlet(np.full(g, 9)), means, loadings, uniquenesses


def dense(parameters, kind):
    weights, means, covariances = parameters[:3]
    return weights, means, mixtures.dense(covariances, kind, *means.shape)


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert_allclose(a, b, rtol=1e-8, atol=1e-9)


@pytest.mark.kernel
@given(
    seeds, around(32, 256, least=2), around(8, 48), st.integers(1, 4), kinds, layouts, thread_counts
)
def test_normal_steps_against_the_formulas(seed, n, d, g, kind, layout, n_threads):
    rng = np.random.default_rng(seed)
    X = layout(rng.normal(size=(n, d)))
    current = normals(rng, g, d, kind)
    w = rng.uniform(0.1, 3, n)
    values, options = X.astype(float), {"covariance_type": kind, "n_threads": n_threads}
    tau, densities = (
        f(values, *dense(current, kind)) for f in (mixtures.responsibilities, mixtures.log_density)
    )
    assert_same(steps.e_step(X, *current, **options), (tau, densities.sum()))

    weights, means, covariances = mixtures.m_step(values, tau * w[:, None], kind)
    expected = weights, means, covariances + 0.25 * np.eye(d)
    options |= {"sample_weight": w, "reg_covar": 0.25}
    fused = steps.em_step(X, *current, **options)
    assert_same((*dense(fused, kind), fused.log_likelihood), (*expected, densities @ w))
    assert_same(dense(steps.m_step(X, tau, **options), kind), expected)
    del options["sample_weight"]
    assert_same(dense(steps.m_step(X, tau * w[:, None], **options), kind), expected)


@pytest.mark.kernel
@given(
    seeds,
    around(64, least=8),
    around(16, least=4),
    st.integers(1, 3),
    st.integers(1, 3),
    st.booleans(),
    layouts,
)
def test_factor_step_against_the_formula(seed, n, p, g, q, shared, layout):
    rng = np.random.default_rng(seed)
    X = layout(rng.normal(size=(n, p)))
    current = analyzers(rng, g, p, q, shared)
    w = rng.uniform(0.1, 3, n)
    step = steps.factor_step(
        X, *current, uniqueness="shared" if shared else "separate", sample_weight=w
    )
    densities = mixtures.log_density(
        X.astype(float), *current[:2], mixtures.factor_covariances(*current[2:])
    )
    assert_same(step, (*mixtures.aecm_step(X.astype(float), w, *current, shared), densities @ w))


@pytest.mark.kernel
@given(seeds, around(64, 128, least=15), around(48, 256), st.floats(0, 2), layouts, thread_counts)
def test_centroid_scores_against_the_formula(seed, n, p, threshold, layout, n_threads):
    X = layout(np.random.default_rng(seed).normal(50, 1, (n, p)))
    y = np.arange(n) % (2 + seed % 6)
    model = ShrunkenCentroids(threshold).fit(X, y)
    fitted = model.centre_, model.scale_, model.offsets_, model.errors_, model.priors_
    scores = steps.centroid_scores(X, *fitted, threshold=threshold, n_threads=n_threads)
    values = X.astype(float)
    assert_allclose(
        softmax(-scores / 2, axis=1), shrunken_centroids(values, y, threshold, values)[1], atol=1e-9
    )
    distances = np.sum(((values[:, None] - model.centroids_) / model.scale_) ** 2, axis=2)
    assert_allclose(scores, distances - 2 * np.log(model.priors_), rtol=1e-9)


@pytest.mark.kernel
@given(
    seeds,
    st.integers(5, 14),
    around(16),
    st.sampled_from(["welch", "student"]),
    st.sampled_from([0, 0.5]),
)
def test_permutation_counts_against_the_formula(seed, n, p, statistic, s0):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n, p)).round(1), (np.arange(n) < 2).astype(int)
    permutations = rng.permuted(np.tile(np.arange(n), (20, 1)), axis=1)
    observed, null = (
        np.abs(differential.statistics(X, rows, statistic, s0)[0])
        for rows in ([y], y[permutations])
    )
    counts = steps.permutation_counts(
        np.c_[X, np.ones(n)], y, permutations, statistic=statistic, s0=s0
    )
    assert_array_equal(counts, [*differential.reaches(null, observed).sum(axis=0), 20])


@pytest.mark.kernel
@given(seeds, around(1, 32, 256), around(8, 48), kinds, layouts)
def test_the_short_cut_for_few_rows_agrees_with_the_general_path(seed, n, d, kind, layout):
    rng = np.random.default_rng(seed)
    model = GaussianMixture(3, covariance_type=kind, reg_covar=0.1, max_iter=0, random_state=0)
    X = layout(rng.normal(size=(n, d)))
    model.fit(rng.normal(size=(30, d)))
    for method in (model.predict, model.predict_proba, model.score_samples):
        assert_array_equal(method(X), method(X.tolist()), strict=True)


RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 3))
NORMALS, ANALYZERS = normals(RNG, 2, 3, "full"), analyzers(RNG, 2, 3, 1)
CENTROIDS = np.zeros(3), np.ones(3), np.ones((2, 3)), np.ones(2), np.full(2, 0.5)


def calls(X):
    n = len(X)
    shares, labels, scores = np.full((n, 2), 0.5), np.arange(n) % 2, np.empty((n, 2))
    return [
        lambda: steps.e_step(X, *NORMALS, out=scores).log_likelihood,
        lambda: steps.m_step(X, shares).covariances,
        lambda: steps.em_step(X, *NORMALS).covariances,
        lambda: steps.factor_step(X, *ANALYZERS).loadings,
        lambda: steps.centroid_scores(X, *CENTROIDS, out=scores)[-1].copy(),
        lambda: steps.permutation_counts(X[:50], labels[:50], [np.arange(50)[::-1]]),
    ]


def test_a_loop_in_place_is_plain_em():
    state = [part.copy() for part in NORMALS]
    for _ in range(5):
        result = steps.em_step(X, *state, out=state)
    assert result.means is state[1]
    start = {
        "weights_init": NORMALS[0],
        "means_init": NORMALS[1],
        "precisions_init": np.linalg.inv(NORMALS[2]),
    }
    with pytest.warns(UserWarning, match="did not converge"):
        model = GaussianMixture(2, tol=0, accelerate=False, max_iter=5, **start).fit(X)
    assert_same(state, (model.weights_, model.means_, model.covariances_))


def test_a_large_offset_costs_no_accuracy():
    shares = RNG.dirichlet([1, 1], 50)
    assert_allclose(
        steps.m_step(X + 1e8, shares).covariances, steps.m_step(X, shares).covariances, atol=1e-7
    )


def test_nothing_of_the_size_of_x_is_allocated(peak_bytes):
    tall = RNG.normal(size=(400_000, 3)).astype("f4")
    assert max(map(peak_bytes, calls(tall))) < tall.nbytes / 20
    wide, order = RNG.normal(size=(400, 5000)), np.arange(400)
    assert peak_bytes(lambda: steps.permutation_counts(wide, order % 2, [order])) < wide.nbytes / 10


def test_many_threads_get_the_serial_answers():
    tall = RNG.normal(size=(5000, 3))
    expected = [call() for call in calls(tall)]
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda _: [call() for call in calls(tall)], range(32)):
            for a, b in zip(found, expected, strict=True):
                assert_array_equal(a, b)


@pytest.mark.parametrize("number", range(5))
def test_the_gil_is_released(number):
    """With switching off, this thread runs again before the step ends only if the step lets go."""
    call, events = calls(np.tile(X, (40_000, 1)))[number], []
    worker = threading.Thread(target=lambda: (call(), events.append("step")))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker.start()
        events.append("caller")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["caller", "step"]


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "an infinity")])
def test_bad_data_is_named(value, message):
    bad = X.copy()
    bad[7, 1] = value
    for call in calls(bad):
        with pytest.raises(ValueError, match=f"{message} at row 7, column 1"):
            call()


def changed(parameters, position, value):
    return [value if i == position else part for i, part in enumerate(parameters)]


@pytest.mark.parametrize(
    ("parameters", "options", "message"),
    [
        (changed(NORMALS, 0, [0.5, 0.6]), {}, "sum to 1"),
        (changed(NORMALS, 1, np.zeros((2, 4))), {}, r"means must have shape \(2, 3\)"),
        (changed(NORMALS, 1, np.full((2, 3), np.nan)), {}, "means has NaN"),
        (changed(NORMALS, 2, np.ones((2, 3, 3))), {}, "positive definite"),
        (changed(NORMALS, 2, np.triu(NORMALS[2])), {}, "symmetric"),
        (NORMALS, {"sample_weight": -np.ones(50)}, "sample_weight must be"),
        (NORMALS, {"covariance_type": "round"}, "covariance_type"),
        (NORMALS, {"out": [np.empty(2, "f4"), None, None]}, "out needs"),
        (NORMALS, {"out": [None, X[:2], None]}, "out overlaps X"),
    ],
)
def test_bad_arguments_are_refused_and_out_is_left_alone(parameters, options, message):
    out = [np.zeros(part.shape) for part in NORMALS]
    with pytest.raises(ValueError, match=message):
        steps.em_step(X, *parameters, **{"out": out, **options})
    assert not any(part.any() for part in out)


def test_the_other_steps_refuse_bad_arguments():
    with pytest.raises(ValueError, match="responsibilities must be non-negative"):
        steps.m_step(X, -np.ones((50, 2)))
    with pytest.raises(ValueError, match="has 49 rows"):
        steps.m_step(X, np.ones((49, 2)))
    with pytest.raises(ValueError, match="uniquenesses must be positive"):
        steps.factor_step(X, *changed(ANALYZERS, 3, np.zeros((2, 3))))
    with pytest.raises(ValueError, match="rows of uniquenesses must be equal"):
        steps.factor_step(X, *analyzers(RNG, 2, 3, 1, shared=False))
    with pytest.raises(ValueError, match="scale must be positive"):
        steps.centroid_scores(X, *changed(CENTROIDS, 1, np.zeros(3)))
    with pytest.raises(ValueError, match="Row 0 of permutations"):
        steps.permutation_counts(X, np.arange(50) % 2, [np.arange(1, 51)])


def test_an_empty_component_stays_empty():
    step = steps.m_step(X, np.tile([1.0, 0.0], (50, 1)), reg_covar=1)
    assert_array_equal(steps.em_step(X, *step).weights, [1, 0])
