"""What a skilled user would write, for calls that no installed package offers."""

import numpy as np
from sklearn.cluster import KMeans

from benchmarks.factors import numpy_aecm
from fastmix._core.resampler import halving


def permutation_test(X, y, count):
    """Welch's t, with per-gene, pooled and step-down maxT p-values."""
    X = np.asarray(X, float)
    X = X - X.mean(axis=0)
    labels = np.vstack(
        [y, np.random.default_rng(0).permuted(np.tile(y, (count, 1)), axis=1)]
    ).astype(float)
    n1, n0, squares = y.sum(), len(y) - y.sum(), X * X
    sums, second = labels @ X, labels @ squares
    variance = (second - sums**2 / n1) / (n1 * (n1 - 1))
    variance += (squares.sum(axis=0) - second - sums**2 / n0) / (n0 * (n0 - 1))
    t = np.abs(sums) * (1 / n1 + 1 / n0) / np.sqrt(variance)
    order, pooled = t[0].argsort(), np.sort(t[1:], axis=None)
    stepped = np.mean(np.maximum.accumulate(t[:, order], axis=1) >= t[0, order], axis=0)
    return (
        np.mean(t >= t[0], axis=0),
        1 - pooled.searchsorted(t[0]) / pooled.size,
        np.maximum.accumulate(stepped[::-1])[::-1][order.argsort()],
    )


def factor_mixture(X, g, q):
    """One k-means start, and 100 plain steps, which is fewer than convergence takes."""
    X, rng = np.asarray(X, float), np.random.default_rng(0)
    means = KMeans(g, n_init=1, random_state=0).fit(X).cluster_centers_
    loadings = rng.normal(0, 0.1, (g, X.shape[1], q))
    return numpy_aecm(X, np.full(g, 1 / g), means, loadings, X.var(axis=0), 100)


def clest_fits(X, n_splits):
    """Only Clest's k-means fits."""
    X = np.asarray(X)
    for _ in range(n_splits):
        for part in np.split(X, [len(X) // 3]):
            for k in range(2, 6):
                KMeans(k, n_init=3).fit(part)


def halving_rfe(machine, X, y):
    """The number of rounds that each gene survives."""
    genes, rounds = np.arange(X.shape[1]), np.zeros(X.shape[1])
    for size in halving(X.shape[1])[1:]:
        genes = genes[np.argsort(-np.abs(machine.fit(X[:, genes], y).coef_[0]))[:size]]
        rounds[genes] += 1
    return rounds


def vote_weights(X, y):
    first, second = (np.asarray(X, float)[y == k] for k in (0, 1))
    weights = (second.mean(axis=0) - first.mean(axis=0)) / (
        first.std(axis=0, ddof=1) + second.std(axis=0, ddof=1)
    )
    weights.argsort()
    return weights


def _risk_sets(Z, event, risk):
    """Rows are latest first. The mean of Z over each event's risk set, and each row's hazard."""
    mass = risk.cumsum()
    means = (Z * risk[:, None]).cumsum(axis=0)[event] / mass[event, None]
    return means, risk * (event / mass)[::-1].cumsum()[::-1]


def _cox(Z, event):
    beta = np.zeros(Z.shape[1])
    for _ in range(6):
        means, hazard = _risk_sets(Z, event, np.exp((Z @ beta).clip(-30, 30)))
        information = (Z.T * hazard) @ Z - means.T @ means + 1e-9 * np.eye(len(beta))
        beta += np.linalg.solve(information, (event - hazard) @ Z)
    return beta


def _risk_weights(X, event, sizes, n_components, by_pls):
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    means, hazard = _risk_sets(Z, event, np.ones(len(Z)))
    scores = ((event - hazard) @ Z) ** 2 / (hazard @ Z**2 - np.sum(means**2, axis=0))
    best = np.argsort(-scores)
    for size in sizes:
        genes = Z[:, best[:size]]
        if by_pls:  # the components span a Krylov space
            basis = [genes.T @ (event - hazard)]
            for _ in range(n_components - 1):
                basis.append(genes.T @ (genes @ basis[-1]))
            axes = np.linalg.qr(np.transpose(basis))[0]
        else:
            axes = np.linalg.svd(genes, full_matrices=False)[2].T
        for count in range(1, n_components + 1):
            yield best[:size], axes[:, :count] @ _cox(genes @ axes[:, :count], event)


def tuned_risk_model(X, time, event, sizes, n_components, by_pls):
    """Supervised components, tuned by five-fold concordance."""
    order = np.argsort(-time)
    X, event = np.asarray(X, float)[order], event[order]
    right = []
    for held in np.arange(len(X)) % 5 == np.arange(5)[:, None]:
        comparable, test = np.tri(held.sum(), k=-1, dtype=bool) & event[held, None], X[held]
        fits = _risk_weights(X[~held], event[~held], sizes, n_components, by_pls)
        risks = (test[:, genes] @ weights for genes, weights in fits)
        right.append([np.sum((risk[:, None] > risk) & comparable) for risk in risks])
    best = np.sum(right, axis=0).argmax() // n_components
    return list(_risk_weights(X, event, [sizes[best]], n_components, by_pls))
