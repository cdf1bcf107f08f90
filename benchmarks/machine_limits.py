"""The four kernels on one core, as a share of what the core can do, on AVX2 and on AVX-512.

The limits are measured: the best rate of a square dgemm, and of reading X once. The level is fixed
at import, for OpenBLAS as for us, so each is timed in a process of its own.
"""

import json
import os
import subprocess
import sys
import timeit
from functools import partial

import numpy as np

from benchmarks.data import blobs, size, study
from benchmarks.factors import planted
from benchmarks.harness import Case, Peer, Timed
from fastmix import steps
from fastmix._kernels import SUPPORTED_LEVELS
from fastmix.classify import ShrunkenCentroids

LEVELS = {"v3": ("AVX2", "Haswell"), "v4": ("AVX-512", "SkylakeX")}


def _jobs(shrink):
    """Each has its least floating-point operations, or the array that it must read."""
    for n, p, g in (200_000 // shrink, 10, 8), (20_000 // shrink, 50, 10):
        X, means = blobs(n, p, g)
        run = partial(steps.em_step, X, np.full(g, 1 / g), means, np.tile(np.eye(p), (g, 1, 1)))
        # A triangular product, a symmetric update, and three passes of a multiply and an add.
        yield f"em_step, {size(X)}, g = {g}", run, n * g * (2 * p * (p + 1) + 6 * p)
    for n, p, g, q in (200, 20_000 // shrink, 3, 5), (20_000 // shrink, 100, 8, 5):
        X, (weights, means, loadings, uniqueness) = planted(n, p, g, q)
        run = partial(steps.factor_step, X, weights, means, loadings, np.tile(uniqueness, (g, 1)))
        yield f"factor_step, {size(X)}, g = {g}, q = {q}", run, 6 * n * p * g * q
    for n in 100, 500:
        X, y = study(n, 20_000 // shrink)
        orders = np.random.default_rng(0).permuted(np.tile(np.arange(n), (2000, 1)), axis=1)
        run = partial(steps.permutation_counts, X, y, orders, statistic="student")
        # One addition for four samples, which takes the place of a multiply-add.
        yield f"permutation_counts, {size(X)} x 2,000", run, 2 * X.size / 4 * len(orders)
    X = study(1000, 20_000 // shrink)[0]
    model = ShrunkenCentroids().fit(X, np.arange(len(X)) % 4)
    fitted = model.centre_, model.scale_, model.offsets_, model.errors_, model.priors_
    yield f"centroid_scores, {size(X)}, 4 classes", partial(steps.centroid_scores, X, *fitted), X


def _time_here(quick):
    square = np.ones((50, 50) if quick else (1500, 1500))
    for name, run, work in _jobs(20 if quick else 1):
        if np.ndim(work):
            limit, what, scale = partial(np.dot, work.ravel(), work.ravel()), "memory", 1
            amount, unit = work.nbytes, "GB/s"
        else:
            limit, what = partial(np.matmul, square, square, out=square.copy()), "arithmetic"
            amount, unit, scale = work, "GFLOP/s", work / (2 * len(square) ** 3)
        rounds = [
            [timeit.timeit(side, number=1) for side in (run, limit)]
            for _ in range(1 if quick else 9)
        ]
        ours, least = np.min(rounds, axis=0) * [1, scale]
        yield name, ours, f"the {what} limit, {amount / least / 1e9:.0f} {unit}", least


def _times(level, quick):
    settings = {"FASTMIX_ISA": level, "OPENBLAS_CORETYPE": LEVELS[level][1]}
    command = [sys.executable, "-m", __name__, *["--quick"] * quick]
    one_core = {"OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=os.environ | settings | one_core))


def cases(quick):
    for level in filter(LEVELS.__contains__, SUPPORTED_LEVELS):
        for name, ours, limit, least in _times(level, quick):
            peer = Peer(limit, partial(Timed, None, least), None, None)
            yield Case(
                f"{name}, {LEVELS[level][0]}", partial(Timed, None, ours), [peer], is_brief=True
            )


if __name__ == "__main__":
    print(json.dumps(list(_time_here("--quick" in sys.argv))))
