"""t tests and moderated t."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from benchmarks.data import layouts, size, study, with_gaps
from benchmarks.harness import Case, Peer
from benchmarks.r_peers import run_r
from fastmix.differential import moderated_t, t_test


def same_pvalues(ours, theirs):
    tested = ours.status == "ok"
    assert_allclose(ours.pvalue[tested], getattr(theirs, "pvalue", theirs)[tested], rtol=1e-6)


def _statsmodels(X, y):
    from statsmodels.stats.weightstats import ttest_ind

    return ttest_ind(X[y == 1], X[y == 0], usevar="unequal")[1]


def _scipy_welch(X, y):
    X = np.asarray(X, np.float64)
    return stats.ttest_ind(X[y == 1], X[y == 0], equal_var=False)


def _limma(X, columns, trend=False):
    code = f"f <- eBayes(lmFit(X, design), trend={str(trend).upper()}); f$p.value[, ncol(design)]"
    design = np.column_stack([np.ones(len(X)), *columns]).T
    return Peer("limma", partial(run_r, "limma", code, X=X, design=design), same_pvalues)


def _variants(X, y):
    n = len(X)
    four, second, gappy = np.arange(n) % 4, np.arange(n) % 2, with_gaps(X)
    age = np.random.default_rng(0).normal(size=n)

    def scipy(run):
        return [Peer("SciPy", run, same_pvalues)]

    def masked():
        both = (np.ma.masked_invalid(gappy[y == k]) for k in (1, 0))
        return np.asarray(stats.mstats.ttest_ind(*both, equal_var=False).pvalue)

    for name, other in layouts(X):
        yield f"Welch t, {name}", partial(t_test, other, y), scipy(partial(_scipy_welch, other, y))
    yield "Welch t, 20% missing", partial(t_test, gappy, y), scipy(masked)
    yield "One-sample t", partial(t_test, X), scipy(partial(stats.ttest_1samp, X, 0))
    paired = partial(t_test, X, second, pairs=np.arange(n) // 2)
    yield "Paired t", paired, scipy(partial(stats.ttest_rel, X[1::2], X[::2]))
    yield (
        "F",
        partial(t_test, X, four),
        scipy(partial(stats.f_oneway, *(X[k::4] for k in range(4)))),
    )
    slope = partial(t_test, X, age, outcome="numeric")
    yield "Slope t", slope, scipy(partial(stats.pearsonr, X, age[:, None], axis=0))
    adjusted = partial(moderated_t, X, y, covariates=age, trend=True)
    yield "Moderated t, covariate and trend", adjusted, [_limma(X, [age, y], trend=True)]
    yield "Moderated t, 20% missing", partial(moderated_t, gappy, y), [_limma(gappy, [y])]


def cases(quick):
    shapes = [(24, 600)] if quick else [(100, 20_000), (6, 20_000), (20, 50)]
    for position, (n, p) in enumerate(shapes):
        X, y = study(n, p)
        peers = [
            Peer("SciPy", partial(_scipy_welch, X, y), same_pvalues),
            Peer("statsmodels", partial(_statsmodels, X, y), same_pvalues),
        ]
        yield Case(f"Welch t, {size(X)}", partial(t_test, X, y), peers)
        yield Case(f"Moderated t, {size(X)}", partial(moderated_t, X, y), [_limma(X, [y])])
        for name, run, peers in _variants(X, y) if position == 0 else ():
            yield Case(f"{name}, {size(X)}", run, peers)
