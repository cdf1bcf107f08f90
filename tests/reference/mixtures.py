import numpy as np
from scipy.special import logsumexp, softmax


def log_joint(X, weights, means, covariances):
    """log(weight * density), shaped (samples, components), from dense covariances."""
    columns = []
    for weight, mean, covariance in zip(weights, means, covariances, strict=True):
        distances = np.sum((X - mean) * np.linalg.solve(covariance, (X - mean).T).T, axis=1)
        columns.append(
            np.log(weight) - (np.linalg.slogdet(2 * np.pi * covariance)[1] + distances) / 2
        )
    return np.array(columns).T


def log_density(X, *model):
    return logsumexp(log_joint(X, *model), axis=1)


def responsibilities(X, *model):
    return softmax(log_joint(X, *model), axis=1)


def dense(values, kind, g, d):
    """Covariances or precisions of any type as (g, d, d)."""
    values = np.asarray(values)
    values = np.array([values] * g) if kind.startswith("tied") else values
    return values if values.ndim == 3 else np.array([np.eye(d) * row for row in values])


def scatter(X, shares, mean):
    return (X - mean).T @ ((X - mean) * shares[:, None])


def constrained(scatters, masses, kind):
    if kind.startswith("tied"):
        scatters = np.array([scatters.sum(axis=0) / masses.sum()] * len(masses))
    else:
        scatters = scatters / masses[:, None, None]
    identity = np.eye(scatters.shape[1])
    if kind.endswith("spherical"):
        return np.array([identity * np.diag(matrix).mean() for matrix in scatters])
    return scatters * identity if kind.endswith("diag") else scatters


def m_step(X, shares, kind):
    masses = shares.sum(axis=0)
    means = shares.T @ X / masses[:, None]
    scatters = np.array([scatter(X, *pair) for pair in zip(shares.T, means, strict=True)])
    return masses / masses.sum(), means, constrained(scatters, masses, kind)


def factor_covariances(loadings, uniquenesses):
    return np.array([B @ B.T + np.diag(D) for B, D in zip(loadings, uniquenesses, strict=True)])


def aecm_step(X, sample_weight, weights, means, loadings, uniquenesses, shared):
    covariances = factor_covariances(loadings, uniquenesses)
    shares = responsibilities(X, weights, means, covariances) * sample_weight[:, None]
    weights, means = shares.sum(axis=0) / shares.sum(), shares.T @ X / shares.sum(axis=0)[:, None]
    shares = responsibilities(X, weights, means, covariances) * sample_weight[:, None]
    new_loadings, new_uniquenesses = [], []
    for tau, mean, B, covariance in zip(shares.T, means, loadings, covariances, strict=True):
        V, G = scatter(X, tau, mean) / tau.sum(), np.linalg.solve(covariance, B)
        new_loadings.append(V @ G @ np.linalg.inv(G.T @ V @ G + np.eye(B.shape[1]) - G.T @ B))
        new_uniquenesses.append(np.diag(V - V @ G @ new_loadings[-1].T))
    if shared:
        new_uniquenesses = [np.average(new_uniquenesses, axis=0, weights=shares.sum(axis=0))] * len(
            means
        )
    return weights, means, np.array(new_loadings), np.array(new_uniquenesses)
