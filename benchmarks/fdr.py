"""Adjusted p-values, q-values and local FDR."""

from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from scipy import special, stats

from benchmarks.harness import Case, Peer
from benchmarks.r_peers import run_r
from fastmix.fdr import adjust, beta_mixture, local_fdr, qvalue

NAMES = {  # in statsmodels and R
    "bh": ("fdr_bh", "BH"),
    "by": ("fdr_by", "BY"),
    "holm": ("holm", "holm"),
    "bonferroni": ("bonferroni", "bonferroni"),
}


def _multipletests(p, method):
    from statsmodels.stats.multitest import multipletests

    return multipletests(p, method=method)[1]


def _lindsey(z):
    from statsmodels.stats.multitest import local_fdr

    return local_fdr(z, null_proportion=0.85)


def same_qvalues(ours, theirs):
    assert_allclose(ours.qvalue, theirs, rtol=1e-4)


def similar_lfdr(ours, theirs):
    """The peers estimate the density in other ways, so they agree only roughly."""
    assert np.abs(ours.lfdr - theirs).mean() < 0.1


def cases(quick):
    for n in [3000] if quick else [20_000, 1_000_000, 100]:
        rng = np.random.default_rng(0)
        z = rng.standard_normal(n) + 2.5 * (rng.random(n) < 0.15) * rng.choice([-1, 1], n)
        p = 2 * special.ndtr(-np.abs(z))
        for method, (in_statsmodels, in_r) in NAMES.items():
            if n != 20_000 and method != "bh" and not quick:
                continue
            peers = [
                Peer("R", partial(run_r, "stats", f"p.adjust(p, '{in_r}')", p=p), assert_allclose),
                Peer("statsmodels", partial(_multipletests, p, in_statsmodels), assert_allclose),
            ]
            if method in ("bh", "by"):
                scipy = partial(stats.false_discovery_control, p, method=method)
                peers.append(Peer("SciPy", scipy, assert_allclose))
            yield Case(f"adjust, {method}, {n:,} tests", partial(adjust, p, method), peers)
        if n == 100:
            continue
        storey = partial(run_r, "qvalue", "qvalue(p, lfdr.out=FALSE)$qvalues", p=p)
        yield Case(
            f"qvalue, {n:,} tests", partial(qvalue, p), [Peer("qvalue", storey, same_qvalues)]
        )
        kernel = Peer("qvalue's lfdr", partial(run_r, "qvalue", "lfdr(p)", p=p), similar_lfdr)
        yield Case(f"local_fdr of p, {n:,} tests", partial(local_fdr, p), [kernel])
        yield Case(f"beta_mixture, {n:,} tests", partial(beta_mixture, p), [kernel])
        lindsey = Peer("statsmodels", partial(_lindsey, z), similar_lfdr)
        yield Case(f"local_fdr of z, {n:,} tests", partial(local_fdr, z=z), [lindsey])
