"""Two threads against one, and ten times the data."""

from functools import partial

import numpy as np
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

from benchmarks.data import blobs, size, study
from benchmarks.harness import Case, Peer
from fastmix.classify import ShrunkenCentroidsCV
from fastmix.differential import permutation_test, sam
from fastmix.mixture import FactorMixture, GaussianMixture

STEPS = {"tol": 0, "accelerate": False, "max_iter": 20}


def _jobs(scale):
    """Each takes n_threads. `scale` multiplies the long side of X."""
    X, y = study(100, 20 * scale)
    four, tall = np.arange(100) % 4, blobs(200 * scale, 10, 8)[0]
    labels = np.arange(len(tall)) % 8

    def permute(n_threads):
        return permutation_test(X, y, n_permutations=1000, rng=0, n_threads=n_threads).pooled_pvalue

    def analyse(n_threads):
        return sam(X, y, rng=0, n_threads=n_threads).qvalue

    def shrink(n_threads):
        return ShrunkenCentroidsCV(random_state=0, n_threads=n_threads).fit(X, four).cv_error_

    def mix(n_threads):
        return GaussianMixture(8, labels_init=labels, n_threads=n_threads, **STEPS).fit(tall).means_

    def factorise(n_threads):
        return FactorMixture(4, 5, labels_init=four, n_threads=n_threads, **STEPS).fit(X).means_

    return {
        f"Permutations, {size(X)}": permute,
        f"SAM, {size(X)}": analyse,
        f"Centroids with CV, {size(X)}": shrink,
        f"Normal mixture, {size(tall)}": mix,
        f"Factor analyzers, {size(X)}": factorise,
    }


def _product(square, n_threads):
    with threadpool_limits(n_threads):
        return square @ square


def cases(quick):
    scale = 5 if quick else 500
    product = partial(_product, np.ones((5 * scale, 5 * scale)))
    control = Peer("one thread", partial(product, 1), assert_array_equal, None)
    yield Case("A bare matrix product, for comparison, two threads", partial(product, 2), [control])
    for (name, job), smaller in zip(_jobs(10 * scale).items(), _jobs(scale).values(), strict=True):
        peers = [
            Peer("one thread", partial(job, 1), assert_array_equal, 1.7),
            Peer("a tenth of the data", partial(smaller, 2), None, 1 / 12),
        ]
        yield Case(f"{name}, two threads", partial(job, 2), peers)
