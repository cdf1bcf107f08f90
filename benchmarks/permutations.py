"""Permutation tests and SAM."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose

from benchmarks.data import layouts, size, study, with_gaps
from benchmarks.harness import Case, Peer
from benchmarks.r_peers import run_r
from fastmix.differential import permutation_test, sam

MODES = {
    "Student, per-gene p": {"statistic": "student", "pool_null": False, "maxt": False},
    "Student, pooled p": {"statistic": "student", "maxt": False},
    "defaults": {},
}


def shuffles(n, count):
    return np.random.default_rng(0).permuted(np.tile(np.arange(n), (count, 1)), axis=1)


def numpy_pooled(X, y, rows):
    """Student's t rises with one class's sum of the standardised gene."""
    centred = X - X.mean(axis=0)
    centred /= np.sqrt(np.einsum("ij,ij->j", centred, centred))
    observed = np.abs(y @ centred) * (1 - 1e-9)
    null = np.abs(y[rows].astype(float) @ centred)
    own = (1 + (null >= observed).sum(axis=0)) / (1 + len(rows))
    null = null.ravel()
    null.sort()
    return own, (1 + null.size - null.searchsorted(observed)) / (1 + null.size)


def same_within_sampling(count):
    def check(ours, theirs):
        statistic, pvalue = np.reshape(theirs, (2, -1))
        assert_allclose(ours.statistic, statistic, rtol=1e-4, atol=1e-5)
        assert np.abs(ours.pvalue - pvalue).mean() < 1 / np.sqrt(count)

    return check


def _peers(mode, X, y, count):
    n = len(X)
    rows = shuffles(n, count)
    indicators, product = y[rows].astype(float), np.empty((count, X.shape[1]))
    budget = {
        "Student, per-gene p": 0.75 if n < 500 else 1.5,
        "Student, pooled p": 2,
        "defaults": 4,
    }
    yield Peer(
        "the bare product", partial(np.matmul, indicators, X, out=product), None, 1 / budget[mode]
    )
    if mode == "Student, pooled p" and X.size * count <= 2e9:

        def check(_, theirs):
            ours = permutation_test(X, y, permutations=rows, **MODES[mode])
            assert_allclose([ours.pvalue, ours.pooled_pvalue], theirs, atol=1e-6)

        yield Peer("NumPy product and sort", partial(numpy_pooled, X, y, rows), check)
    if mode == "defaults" and X.size * count <= 2e9:
        code = f"r <- mt.maxT(X, y, B={count}); r[order(r$index), c('teststat', 'rawp')]"
        multtest = partial(run_r, "multtest", code, X=X, y=y)
        yield Peer("multtest", multtest, same_within_sampling(count))


def _samr(X, y, count):
    code = f"""
        fit <- samr(data, resp.type="Two class unpaired", nperms={count}, random.seed=1)
        samr.compute.delta.table(fit); c(fit$s0, fit$pi0, fit$tt)"""
    setup = "data <- list(x=X, y=y + 1, geneid=as.character(seq_len(nrow(X))), logged2=TRUE)"
    return run_r("samr", code, setup, X=X, y=y)


def _sam_cases(X, y):
    def run():
        result = sam(X, y, n_permutations=100, rng=0)
        result.delta_table()
        return result

    def check(ours, theirs):
        assert_allclose([ours.s0, *ours.statistic], np.delete(theirs, 1), rtol=1e-8, atol=1e-12)
        assert abs(ours.pi0 - theirs[1]) < 0.06

    peer = Peer("samr", partial(_samr, X, y, 100), check, 100)
    yield Case(f"SAM with its table, {size(X)}, 100 permutations", run, [peer])


def _design_cases(X, y, count):
    n, options = len(X), {"n_permutations": count, "rng": 0}
    default = Peer("our two-class default", partial(permutation_test, X, y, **options), None, 1 / 3)
    designs = {
        "F of 4 classes": (X, np.arange(n) % 4, {}),
        "paired": (X, np.arange(n) % 2, {"pairs": np.arange(n) // 2}),
        "20% missing": (with_gaps(X), y, {}),
        "ranks": (X, y, {"statistic": "rank"}),
        "numeric outcome": (X, X[:, 0], {"outcome": "numeric"}),
        **{name: (other, y, {}) for name, other in layouts(X)},
    }
    for name, (values, labels, more) in designs.items():
        run = partial(permutation_test, values, labels, **options, **more)
        yield Case(f"Permutations, {size(X)} x {count:,}, {name}", run, [default])


def cases(quick):
    shapes = [(100, 20_000, 1000), (500, 20_000, 1000), (37, 7_129, 10_000)]
    for position, (n, p, count) in enumerate([(24, 600, 200)] if quick else shapes):
        X, y = study(n, p)
        for mode, options in MODES.items():
            run = partial(permutation_test, X, y, n_permutations=count, rng=0, **options)
            name = f"Permutations, {size(X)} x {count:,}, {mode}"
            yield Case(name, run, list(_peers(mode, X, y, count)))
        if position == 0:
            yield from _design_cases(X, y, count)
            yield from _sam_cases(X, y)
