"""Normal mixtures."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose

from benchmarks.data import blobs, layouts, size
from benchmarks.harness import Case, Peer
from benchmarks.r_peers import run_r
from fastmix.mixture import GaussianMixture

ITERATIONS = 20
# Samples, features, components, type, and the target against scikit-learn.
SHAPES = [
    (200_000, 10, 8, "full", 20),
    (200_000, 2, 3, "full", 25),
    (20_000, 50, 10, "full", 8),
    (200_000, 10, 8, "diag", 12),
    (200, 2, 3, "full", 25),
    (30_011, 23, 5, "tied", 2),
    (30_011, 7, 13, "spherical", 2),
    (3_001, 301, 3, "full", 2),
    (157, 12_345, 3, "diag", 2),
]


def initial(means, kind):
    g, d = means.shape
    identities = {
        "full": np.tile(np.eye(d if kind == "full" else 1), (g, 1, 1)),
        "diag": np.ones((g, d)),
    }
    precisions = np.eye(d) if kind == "tied" else identities.get(kind, np.ones(g))
    return {"weights_init": np.full(g, 1 / g), "means_init": means, "precisions_init": precisions}


def _scikit_learn(X, g, **options):
    from sklearn.mixture import GaussianMixture

    # Its cheapest start, which the given values then replace.
    return GaussianMixture(g, init_params="random_from_data", **options).fit(X)


def _mclust(X, means):
    setup = """
        g <- ncol(means); d <- nrow(means); data <- t(X); unit <- array(diag(d), c(d, d, g))
        variance <- list(modelName="VVV", d=d, G=g, sigma=unit, cholsigma=unit)"""
    code = f"""
        emVVV(data, list(pro=rep(1 / g, g), mean=means, variance=variance),
              control=emControl(tol=0, itmax={ITERATIONS}))$parameters$mean"""
    return run_r("mclust", code, setup, X=X, means=means)


def _fixed_iterations(X, means, kind, target, label=""):
    g = len(means)
    options = {"covariance_type": kind, "tol": 0, "reg_covar": 1e-6, "max_iter": ITERATIONS}
    options |= initial(means, kind)

    def same_fit(ours, theirs):
        assert_allclose(ours.means_, theirs.means_, atol=1e-2 if label == ", float32" else 1e-7)

    def run():
        return GaussianMixture(g, accelerate=False, **options).fit(X)

    peers = [Peer("scikit-learn", partial(_scikit_learn, X, g, **options), same_fit, target)]
    return Case(
        f"Normal mixture, {kind}, {size(X)}, g = {g}, {ITERATIONS} steps{label}", run, peers
    )


def _same_means(ours, theirs):
    assert_allclose(ours.means_.ravel(), theirs, atol=1e-3)


def cases(quick):
    small = [(300, 3, 2, kind, 2) for kind in ("full", "tied", "diag", "spherical")]
    for position, (n, d, g, kind, target) in enumerate(small if quick else SHAPES):
        X, means = blobs(n, d, g)
        case = _fixed_iterations(X, means, kind, target)
        if position == 0:
            case.peers.append(Peer("mclust", partial(_mclust, X, means), _same_means))
        yield case
        for name, other in layouts(X) if position == 0 else ():
            yield _fixed_iterations(other, means, kind, 2, f", {name}")
