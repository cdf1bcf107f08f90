"""Data for the benchmarks."""

import numpy as np

from fastmix.datasets import load, simulate_study


def study(n, p, n_classes=2):
    """X and class codes. Two classes are unequal, since equal ones make Welch's t cheaper."""
    simulated = simulate_study(n, p, n_classes=n_classes, effect=1.0, rng=0)
    codes = np.unique(simulated.y, return_inverse=True)[1]
    if n_classes == 2:
        codes[np.flatnonzero(codes)[: n // 20]] = 0
    return np.array(simulated.X), codes


def colon_or_similar(quick):
    """Logged, with samples and then genes standardised. Simulated if the file cannot be had."""
    try:
        data = simulate_study(62, 300, effect=4, rng=0) if quick else load("colon")
    except OSError:
        data = simulate_study(62, 2000, effect=4, n_changed=400, rng=0)
    X = data.X if data.is_log else np.log(data.X)
    for axis in (1, 0):
        X = (X - X.mean(axis, keepdims=True)) / X.std(axis, ddof=1, keepdims=True)
    return X, data.y


def with_gaps(X, share=0.2):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


def blobs(n, d, g, apart=1.0):
    """Overlapping clusters, and a rough guess at their means."""
    rng = np.random.default_rng(0)
    means = rng.normal(0, apart * 4 / np.sqrt(d), (g, d))
    labels = rng.integers(g, size=n)
    X = means[labels] + rng.standard_normal((n, d)) * rng.uniform(0.7, 1.3, (g, d))[labels]
    return X, means + rng.normal(0, 0.3, (g, d))


def layouts(X):
    """The other ways in which X commonly arrives."""
    import pandas as pd

    yield "float32", X.astype(np.float32)
    yield "Fortran order", np.asfortranarray(X)
    yield "frame", pd.DataFrame(X, columns=[f"gene{j}" for j in range(X.shape[1])])


def size(X):
    return f"{X.shape[0]:,} x {X.shape[1]:,}"
