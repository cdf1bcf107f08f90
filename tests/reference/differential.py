import numpy as np
from scipy import special, stats


def squares(x):
    return 0.0 if np.ptp(x) == 0 else np.sum((x - x.mean()) ** 2)


def mean(x):
    return x[0] if np.ptp(x) == 0 else x.mean()


def statistic(x, y, kind, s0=0.0, n_classes=2):
    """(statistic, df) of one feature; the root of F for several classes. NaN if there is none."""
    x, y = x[~np.isnan(x)], y[~np.isnan(x)]
    n = len(x)
    if kind == "signs":
        if n < 2:
            return np.nan, np.nan
        effect, error, df = mean(x * y), np.sqrt(squares(x * y) / (n - 1) / n), n - 1
    elif kind == "slope":
        if n < 3 or np.ptp(y) == 0:
            return np.nan, np.nan
        effect, df = np.sum((x - mean(x)) * (y - y.mean())) / squares(y), n - 2
        left = squares(x - effect * y)
        error = np.sqrt(left * (left > 1e-25) / df / squares(y))
    else:
        groups = [x[y == k] for k in range(n_classes)]
        sizes = np.array([len(group) for group in groups])
        if sizes.min() < (2 if kind == "welch" else 1) or n <= n_classes:
            return np.nan, np.nan
        means, within = (np.array([f(group) for group in groups]) for f in (mean, squares))
        effect, df = means[1] - means[0], n - n_classes
        error = np.sqrt(within.sum() / df * np.sum(1 / sizes))
        if kind == "welch":
            parts = within / (sizes - 1) / sizes
            error = np.sqrt(parts.sum())
            df = parts.sum() ** 2 / np.sum(parts**2 / (sizes - 1)) if error else df
        elif n_classes > 2:
            between = np.sum(sizes * (means - mean(x)) ** 2)
            effect = np.sqrt(between / (n_classes - 1) * np.sum(1 / sizes))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.float64(effect) / (error + s0), df


def statistics(X, labelings, kind, s0=0.0, n_classes=2):
    """Statistics and their df, each (labelings, features)."""
    values = [[statistic(x, y, kind, s0, n_classes) for x in X.T] for y in labelings]
    return np.moveaxis(np.array(values), 2, 0)


def to_z(t, df, df1):
    """The z, or the chi, with the same tail area."""
    return np.sign(t) * np.sqrt(special.chdtri(df1, stats.f.sf(t**2, df1, df)))


def reaches(null, observed):
    with np.errstate(invalid="ignore"):
        return (null >= observed - 1e-9 * (1 + np.abs(observed))) | (null == observed)


def permutation_pvalues(observed, null, scores, null_scores, exact):
    """Per-feature, pooled and step-down maxT p-values of values whose upper tail is extreme."""
    usable, extra = np.flatnonzero(~np.isnan(observed)), 0 if exact else 1
    own, pooled, maxt = np.full((3, len(observed)), np.nan)
    pool = null_scores[:, usable]
    for j in usable:
        defined = np.sum(~np.isnan(null[:, j]))
        own[j] = (extra + reaches(null[:, j], observed[j]).sum()) / (extra + defined)
        pooled[j] = (extra + reaches(pool, scores[j]).sum()) / (extra + np.sum(~np.isnan(pool)))
    descending, running = usable[np.argsort(-scores[usable], kind="stable")], 0
    for place, j in enumerate(descending):
        count = reaches(null_scores[:, descending[place:]], scores[j]).any(axis=1).sum()
        maxt[j] = running = max(running, own[j], (extra + count) / (extra + len(null)))
    for j in usable:
        maxt[j] = maxt[usable][reaches(scores[usable], scores[j])].max()
    return own, pooled, maxt


def sam(observed, null, exact):
    """Expected order statistics, pi0 and q-values under the mean false count."""
    d, expected = np.sort(observed), np.sort(null, axis=1).mean(axis=0)
    signed, largest = null.min() < 0, np.abs(d).max()
    above = np.array([reaches(null, value).mean() for value in d])
    below = np.array([reaches(-null, -value).mean() for value in d])
    typical = (above >= 0.25) & (below >= 0.25) if signed else above >= 0.5
    pi0 = min(1, max(typical.sum(), 1) / len(d) / 0.5)
    qvalue = np.ones(len(d))
    for delta in np.abs(d - expected):
        upper = d[(expected >= 0) & (d - expected >= delta)].min(initial=np.inf)
        lower = d[(expected < 0) & (expected - d >= delta)].max(initial=-np.inf)
        called = (observed >= upper) | (observed <= lower)
        count = (
            reaches(null, min(upper, largest)).sum() + reaches(-null, min(-lower, largest)).sum()
        )
        false_count = count / len(null) if exact else (count + called.sum()) / (len(null) + 1)
        qvalue[called] = np.minimum(qvalue[called], pi0 * false_count / max(called.sum(), 1))
    symmetric = []
    for size in np.abs(d):
        count, n_called = reaches(np.abs(null), size).sum(), np.sum(np.abs(d) >= size)
        symmetric.append((count + n_called * (not exact)) / (len(null) + (not exact)) / n_called)
    return expected, pi0, np.maximum(qvalue, min(1, *symmetric))


def least_squares(x, design, n_tested):
    """Last coefficient, its unscaled error, tested mean square, residual variance and df."""
    x, design = x[~np.isnan(x)], design[~np.isnan(x)]

    def fit(columns):
        inverse = np.linalg.pinv(columns, rcond=1e-9)
        return inverse, np.sum((x - columns @ inverse @ x) ** 2), round(np.trace(inverse @ columns))

    (inverse, residual, rank), (_, reduced, reduced_rank) = fit(design), fit(design[:, :-n_tested])
    df = len(x) - rank
    variance = residual / df if df else np.nan
    if rank - reduced_rank < n_tested:
        return np.nan, np.nan, np.nan, variance, df
    return (
        inverse[-1] @ x,
        np.linalg.norm(inverse[-1]),
        (reduced - residual) / n_tested,
        variance,
        df,
    )
