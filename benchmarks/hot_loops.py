"""One row at a time, single steps, and the import."""

import subprocess
import sys
from functools import partial

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.data import blobs, size, study
from benchmarks.factors import numpy_aecm, planted
from benchmarks.harness import Case, Peer, Timed
from fastmix import steps
from fastmix.classify import ShrunkenCentroids
from fastmix.mixture import GaussianMixture

_IMPORT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


def _import(module):
    run = subprocess.run(
        [sys.executable, "-c", _IMPORT.format(module)], capture_output=True, check=True
    )
    return Timed(None, float(run.stdout))


def _their_mixture(X, means):
    from sklearn.mixture import GaussianMixture

    return GaussianMixture(len(means), means_init=means, random_state=0).fit(X)


def _one_row():
    from sklearn.neighbors import NearestCentroid

    X, means = blobs(2000, 10, 3, apart=3)
    ours, theirs = GaussianMixture(3, means_init=means).fit(X), _their_mixture(X, means)
    peer = Peer("scikit-learn", partial(theirs.predict, X[:1]), assert_array_equal, 25)
    yield Case("predict, one row of 10, normal mixture", partial(ours.predict, X[:1]), [peer])
    y = ours.predict(X)
    ours, theirs = ShrunkenCentroids(0.5).fit(X, y), NearestCentroid(shrink_threshold=0.5).fit(X, y)
    peer = Peer("scikit-learn", partial(theirs.predict, X[:1]), assert_array_equal, 25)
    yield Case("predict, one row of 10, centroids", partial(ours.predict, X[:1]), [peer])


def _normal_steps(n, d, g):
    """scikit-learn's own steps are private, and check nothing."""
    X, means = blobs(n, d, g)
    theirs = _their_mixture(X[:2000], means)
    start = theirs.weights_, theirs.means_, theirs.covariances_
    shares, name = theirs.predict_proba(X), f"{size(X)}, g = {g}"
    scratch = _their_mixture(X[:2000], means)

    def their_m_step(log_shares):
        scratch._m_step(X, log_shares)
        return scratch.covariances_

    def same_covariances(ours, theirs):
        assert_allclose(ours.covariances, theirs, atol=1e-5)

    peer = Peer(
        "scikit-learn",
        partial(theirs.predict_proba, X),
        lambda a, b: assert_allclose(a[0], b, atol=1e-9),
    )
    yield Case(f"e_step, {name}", partial(steps.e_step, X, *start), [peer])
    peer = Peer("scikit-learn", partial(their_m_step, np.log(shares + 1e-300)), same_covariances)
    yield Case(f"m_step, {name}", partial(steps.m_step, X, shares), [peer])
    peer = Peer("scikit-learn", lambda: their_m_step(theirs._e_step(X)[1]), same_covariances)
    yield Case(f"em_step, {name}", partial(steps.em_step, X, *start), [peer])


def _wide_steps(n, p):
    X, (weights, means, loadings, uniqueness) = planted(n, p, 3, 4)
    peer = Peer(
        "NumPy",
        partial(numpy_aecm, X, weights, means, loadings, uniqueness, 1),
        lambda ours, theirs: assert_allclose(ours.means, theirs[0], atol=1e-8),
    )
    run = partial(steps.factor_step, X, weights, means, loadings, np.tile(uniqueness, (3, 1)))
    yield Case(f"factor_step, {size(X)}, g = 3, q = 4", run, [peer])

    X, y = study(n, p)
    permutations = np.random.default_rng(0).permuted(np.tile(np.arange(n), (1000, 1)), axis=1)

    def numpy_counts():
        centred = X - X.mean(axis=0)
        sums = np.abs(y[permutations].astype(float) @ centred)
        return np.count_nonzero(sums >= np.abs(y @ centred) * (1 - 1e-9), axis=0)

    run = partial(steps.permutation_counts, X, y, permutations, statistic="student")
    yield Case(
        f"permutation_counts, {size(X)} x 1,000",
        run,
        [Peer("NumPy", numpy_counts, assert_array_equal)],
    )

    model = ShrunkenCentroids().fit(X, np.arange(n) % 4)
    fitted = model.centre_, model.scale_, model.offsets_, model.errors_, model.priors_

    def numpy_scores():
        z = (X - model.centre_) / model.scale_
        shifts = model.errors_[:, None] * (model.offsets_ - model.offsets_.clip(-0.5, 0.5))
        norms = np.einsum("ij,ij->i", z, z)[:, None] + np.einsum("kj,kj->k", shifts, shifts)
        return norms - 2 * z @ shifts.T - 2 * np.log(model.priors_)

    run = partial(steps.centroid_scores, X, *fitted, threshold=0.5)
    yield Case(
        f"centroid_scores, {size(X)}, 4 classes",
        run,
        [Peer("NumPy", numpy_scores, assert_allclose)],
    )


def cases(quick):
    peer = Peer("import sklearn.neighbors", partial(_import, "sklearn.neighbors"), None, 3)
    yield Case("import fastmix.classify", partial(_import, "fastmix.classify"), [peer])
    yield from _one_row()
    for shape in [(100, 2, 3)] if quick else [(100, 2, 3), (50_000, 10, 8)]:
        yield from _normal_steps(*shape)
    for shape in [(20, 50)] if quick else [(20, 50), (100, 20_000)]:
        yield from _wide_steps(*shape)
