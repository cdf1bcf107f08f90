"""Mixtures of factor analyzers, against AECM as batched NumPy products."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose

from benchmarks.data import layouts, size
from benchmarks.harness import Case, Peer
from fastmix.mixture import FactorMixture

ITERATIONS = 20
SHAPES = [(62, 2000, 2, 4), (200, 20_000, 3, 5), (20_000, 100, 8, 5), (1013, 777, 4, 7)]


def numpy_aecm(X, weights, means, loadings, uniqueness, n_steps=ITERATIONS):
    """Shared D. Every pass over the data is one matrix product for all components."""
    X = np.asarray(X, np.float64)
    (n, p), (g, _, q) = X.shape, loadings.shape
    centre = X.mean(axis=0)
    X, means = X - centre, means - centre
    squares = X * X

    def responsibilities(weights, means):
        y = projected - (means[:, None, :] @ scaled)
        distance = (norms - 2 * (means / uniqueness) @ X.T) + (means**2 / uniqueness).sum(1)[
            :, None
        ]
        factors = y @ inverse
        distance -= np.einsum("knq,knq->kn", y, factors)
        scores = (np.log(weights) + np.linalg.slogdet(inverse)[1] / 2)[:, None] - distance / 2
        tau = np.exp(scores - scores.max(axis=0))
        return tau / tau.sum(axis=0), factors

    for _ in range(n_steps):
        scaled = loadings / uniqueness[:, None]
        inverse = np.linalg.inv(np.eye(q) + loadings.mT @ scaled)
        projected = (
            (X @ scaled.transpose(1, 0, 2).reshape(p, g * q)).reshape(n, g, q).swapaxes(0, 1)
        )
        norms = squares @ (1 / uniqueness)
        tau, _ = responsibilities(weights, means)
        weights, means = tau.mean(axis=1), tau @ X / tau.sum(axis=1)[:, None]
        tau, factors = responsibilities(weights, means)
        mass = tau.sum(axis=1)
        weighted = factors * (tau / mass[:, None])[:, :, None]
        products = (weighted.mT.reshape(g * q, n) @ X).reshape(g, q, p)
        products -= weighted.sum(axis=1)[:, :, None] * means[:, None, :]
        solved = np.linalg.inv(weighted.mT @ factors + inverse) @ products
        about_means = squares.sum(axis=0) - (means * (2 * tau @ X - mass[:, None] * means)).sum(0)
        uniqueness = (about_means - mass @ np.einsum("kqp,kqp->kp", solved, products)) / n
        loadings = solved.mT
    return means + centre, uniqueness


def _case(X, g, q, start, label="", target=4):
    weights, means, loadings, uniqueness = start
    model = FactorMixture(
        g,
        q,
        tol=0,
        accelerate=False,
        max_iter=ITERATIONS,
        weights_init=weights,
        means_init=means,
        loadings_init=loadings,
        uniquenesses_init=np.tile(uniqueness, (g, 1)),
    )

    def same_fit(ours, theirs):
        assert_allclose(ours.means_, theirs[0], atol=1e-6)
        assert_allclose(ours.uniquenesses_[0], theirs[1], rtol=1e-6)

    name = f"Factor analyzers, {size(X)}, g = {g}, q = {q}, {ITERATIONS} steps{label}"
    return Case(
        name,
        partial(model.fit, X),
        [Peer("NumPy", partial(numpy_aecm, X, *start), same_fit, target)],
    )


def planted(n, p, g, q):
    """Data from the model, and a rough guess at its parameters."""
    rng = np.random.default_rng(0)
    means, loadings = rng.normal(0, 0.5, (g, p)), rng.normal(0, 0.5, (g, p, q))
    labels = np.arange(n) % g
    X = means[labels] + rng.standard_normal((n, p))
    for k in range(g):
        X[k::g] += rng.standard_normal((len(X[k::g]), q)) @ loadings[k].T
    rough = (values + rng.normal(0, 0.2, values.shape) for values in (means, loadings))
    return X, (np.full(g, 1 / g), *rough, np.ones(p))


def cases(quick):
    for position, (n, p, g, q) in enumerate([(30, 70, 2, 2), (150, 9, 2, 3)] if quick else SHAPES):
        X, start = planted(n, p, g, q)
        yield _case(X, g, q, start, target=4 if position < 3 else 2)
        for name, other in layouts(X) if position == 1 else ():
            yield _case(other, g, q, start, f", {name}", 2)
