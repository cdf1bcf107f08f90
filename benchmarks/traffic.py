"""Bytes to and from a Dask worker in each pass. Run with `python -m benchmarks.traffic`."""

import pickle
import warnings
from unittest.mock import patch

import cloudpickle
import dask.array as da
import numpy as np
from distributed import Client

from benchmarks.report import header
from fastmix._core import dask_store
from fastmix.differential import permutation_test, sam, t_test
from fastmix.mixture import FactorMixture, GaussianMixture

STEPS = {"tol": 0, "accelerate": False, "max_iter": 3, "init_params": "k-means++"}
Y = np.arange(500) % 2
WIDE, TALL = (500, 8500), (200_000, 10)
JOBS = {
    "t test": (WIDE, lambda X: t_test(X, Y)),
    "1,000 permutations": (WIDE, lambda X: permutation_test(X, Y, n_permutations=1000, rng=0)),
    "SAM": (WIDE, lambda X: sam(X, Y, n_permutations=12, rng=0)),
    "Normal mixture, g = 8": (TALL, GaussianMixture(8, random_state=0, **STEPS).fit),
    "Factors, g = 8, q = 5": ((20_000, 100), FactorMixture(8, 5, random_state=0, **STEPS).fit),
}


def passes(job, shape):
    """The kilobytes sent and returned in each pass, with X as one chunk."""
    seen, run = [], dask_store.DaskStore.map

    def counted(store, axis, work, own=lambda _: ()):
        outcomes = list(run(store, axis, work, own))
        sent = cloudpickle.dumps((work, [own(part) for part, _ in outcomes]))
        seen.append((len(sent) / 1e3, len(pickle.dumps(outcomes)) / 1e3))
        return iter(outcomes)

    with patch.object(dask_store.DaskStore, "map", counted):
        job(da.random.default_rng(0).standard_normal(shape, chunks=-1))
    return seen


def main():
    warnings.filterwarnings("ignore", ".*did not converge")
    print(header(["Job", "Chunk", "Passes", "The last five passes: kB sent / returned"]))
    options = {"processes": False, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with Client(host="127.0.0.1", protocol="tcp", **options):
        for name, (shape, job) in JOBS.items():
            seen = passes(job, shape)
            last = ", ".join(f"{sent:,.0f} / {back:,.0f}" for sent, back in seen[-5:])
            print(f"| {name} | {shape[0]:,} x {shape[1]:,} | {len(seen)} | {last} |")


if __name__ == "__main__":
    main()
