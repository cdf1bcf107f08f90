"""Survival statistics and imputation, written as they are defined."""

import numpy as np


def partial_likelihood(beta, X, time, event, ties, strata):
    """The log partial likelihood, its gradient and the information."""
    risk, total, gradient, information = np.exp(X @ beta), 0.0, 0.0, 0.0
    for layer, when in set(zip(strata[event], time[event], strict=True)):
        at_risk = (strata == layer) & (time >= when)
        dying = at_risk & (time == when) & event
        for order, i in enumerate(np.flatnonzero(dying)):
            weights = risk * (at_risk - dying * (order / dying.sum() if ties == "efron" else 0))
            shares = weights / weights.sum()
            centred = X - shares @ X
            total += np.log(risk[i] / weights.sum())
            gradient = gradient + centred[i]
            information = information + (centred.T * shares) @ centred
    return total, gradient, information


def cox(X, *data):
    """Coefficients, standard errors and the log-likelihood, by damped Newton steps."""
    beta = np.zeros(X.shape[1])
    for _ in range(40):
        total, gradient, information = partial_likelihood(beta, X, *data)
        step = np.linalg.solve(information, gradient)
        if np.abs(step).max() < 1e-11:
            break
        beta = beta + step / max(1, 2 * np.abs(step).max())
    return beta, np.sqrt(np.linalg.inv(information).diagonal()), total


def concordance(risk, time, event):
    credits = [
        (np.sign(risk[i] - risk[j]) + 1) / 2
        for i in np.flatnonzero(event)
        for j in range(len(time))
        if time[j] > time[i] or (time[j] == time[i] and not event[j])
    ]
    return np.mean(credits) if credits else 0.5


def knn_impute(X, k):
    filled, present = X.copy(), ~np.isnan(X)
    for i, j in zip(*np.nonzero(~present), strict=True):
        donors = np.flatnonzero(present[i] & present[present[:, j]].any(axis=0))
        distances = np.nanmean((X[:, [j]] - X[:, donors]) ** 2, axis=0)
        nearest = donors[distances.argsort(kind="stable")[:k]]  # of equals, the first
        filled[i, j] = X[i, nearest if len(nearest) else present[i]].mean()
    return filled
