import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, logsumexp, softmax
from scipy.stats import multivariate_t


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


def t_terms(X, weights, means, scales, df):
    """log(weight * t density) and the weights u, each (samples, components)."""
    logs, u = [], []
    for weight, mean, scale, nu in zip(weights, means, scales, df, strict=True):
        logs.append(np.log(weight) + multivariate_t.logpdf(X, mean, scale, nu))
        distances = np.sum((X - mean) * np.linalg.solve(scale, (X - mean).T).T, axis=1)
        u.append((nu + X.shape[1]) / (nu + distances))
    return np.array(logs).T, np.array(u).T


def new_df(tau, u, df, p, shared):
    terms = tau * (np.log(u) - u + digamma((df + p) / 2) - np.log((df + p) / 2))
    means = [terms.sum() / tau.sum()] * len(df) if shared else terms.sum(axis=0) / tau.sum(axis=0)
    roots = [
        brentq(lambda x, c: np.log(x / 2) - digamma(x / 2) + 1 + c, 0.01, 1e5, c) for c in means
    ]
    return np.clip(roots, 1, 200)


def t_step(X, weights, means, scales, df, kind, shared):
    logs, u = t_terms(X, weights, means, scales, df)
    tau = softmax(logs, axis=1)
    means = (tau * u).T @ X / (tau * u).sum(axis=0)[:, None]
    scatters = np.array([scatter(X, *pair) for pair in zip((tau * u).T, means, strict=True)])
    scales = constrained(scatters, tau.sum(axis=0), kind)
    return tau.mean(axis=0), means, scales, new_df(tau, u, df, X.shape[1], shared)


def t_factor_step(X, weights, means, loadings, uniquenesses, df):
    """Separate uniquenesses and df."""
    scales = factor_covariances(loadings, uniquenesses)
    weights, means, _, df = t_step(X, weights, means, scales, df, "full", False)
    logs, u = t_terms(X, weights, means, scales, df)
    new_scales = []
    for tau, u_k, mean, B, scale in zip(
        softmax(logs, axis=1).T, u.T, means, loadings, scales, strict=True
    ):
        V, G = scatter(X, tau * u_k, mean) / tau.sum(), np.linalg.solve(scale, B)
        B = V @ G @ np.linalg.inv(G.T @ V @ G + np.eye(B.shape[1]) - G.T @ B)
        new_scales.append(B @ B.T + np.diag(np.diag(V - V @ G @ B.T)))
    return weights, means, np.array(new_scales), df


def common_factor_step(X, weights, A, xi, omega, D, df=None):
    """On centred X. Returns the weights, means and covariances, and E[factors] before the step."""
    covariances = A @ omega @ A.T + np.diag(D)
    if df is None:
        logs, u = log_joint(X, weights, xi @ A.T, covariances), 1
    else:
        logs, u = t_terms(X, weights, xi @ A.T, covariances, df)
    tau = softmax(logs, axis=1)
    new_xi, new_omega, cross, second, expected = [], [], 0, 0, 0
    for k, shares in enumerate((tau * u).T):
        G = np.linalg.solve(covariances[k], A @ omega[k])
        factors, spread = xi[k] + (X - A @ xi[k]) @ G, omega[k] - G.T @ A @ omega[k]
        new_xi.append(shares @ factors / shares.sum())
        new_omega.append(scatter(factors, shares, new_xi[-1]) / tau[:, k].sum() + spread)
        cross += X.T @ (factors * shares[:, None])
        second += scatter(factors, shares, 0) + tau[:, k].sum() * spread
        expected += tau[:, [k]] * factors
    A = cross @ np.linalg.inv(second)
    D = ((tau * u).sum(axis=1) @ X**2 - np.sum(A * cross, axis=1)) / len(X)
    return (
        tau.mean(axis=0),
        np.array(new_xi) @ A.T,
        A @ np.array(new_omega) @ A.T + np.diag(D),
        expected,
    )


def repeated_log_density(X, conditions, weights, means, effects, errors):
    """Each gene is one normal vector over the measurements that it has."""
    same = (conditions[:, None] == conditions)[None]
    covariances = effects[:, None, None] * same + errors[:, None, None] * np.eye(len(conditions))
    return np.array(
        [
            log_density(
                x[None, x == x],
                weights,
                means[:, conditions[x == x]],
                covariances[:, x == x][:, :, x == x],
            )[0]
            for x in X
        ]
    )
