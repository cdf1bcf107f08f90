import numpy as np
from scipy.special import softmax


def shrunken_centroids(X, y, threshold, X_new, priors=None, hard=False, theta=1):
    """The shrunken offsets, and the class probabilities of X_new."""
    classes, sizes = np.unique(y, return_counts=True)
    means = np.array([X[y == k].mean(axis=0) for k in classes])
    residuals = X - means[np.searchsorted(classes, y)]
    s = np.sqrt(np.sum(residuals**2, axis=0) / (len(X) - len(classes)))
    s += np.median(s[s > 1e-12])
    m = (theta * np.sqrt(1 / sizes - 1 / len(X)))[:, None]
    d = (means - X.mean(axis=0)) / (m * s)
    shrunken = np.sign(d) * np.maximum(np.abs(d) - threshold, 0)
    shrunken = np.where(shrunken, d, 0) if hard else shrunken
    centroids = X.mean(axis=0) + m * s * shrunken
    scores = np.sum((X_new[:, None] - centroids) ** 2 / s**2, axis=2)
    scores -= 2 * np.log(sizes / len(X) if priors is None else priors)
    return shrunken, softmax(-scores / 2, axis=1)
