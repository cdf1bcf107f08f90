"""Likelihood and time of default normal mixtures. Run with `python -m benchmarks.default_fits`."""

import time

import numpy as np
from sklearn import datasets, mixture

from benchmarks.data import blobs, size
from benchmarks.harness import MissingPeerError
from benchmarks.r_peers import run_r
from fastmix.mixture import GaussianMixture

N_SEEDS = 10


def problems():
    yield "iris", datasets.load_iris().data, 3
    yield "wine", datasets.load_wine().data, 3
    yield "breast cancer", datasets.load_breast_cancer().data[:, :10], 4
    yield "diabetes", np.delete(datasets.load_diabetes().data, [1, 7], axis=1), 3
    yield "simulated", blobs(1000, 2, 6)[0], 6
    yield "simulated", blobs(5000, 5, 8)[0], 8
    yield "simulated", blobs(100_000, 10, 8)[0], 8


def over_seeds(model, X, g):
    runs = []
    for seed in range(N_SEEDS):
        start = time.perf_counter()
        fit = model(g, random_state=seed).fit(X)
        runs.append((time.perf_counter() - start, fit.score(X) * len(X)))
    return np.median(runs, axis=0)


def main():
    print("| Data | g | fastmix | ms | scikit-learn | ms | mclust | ms |\n|" + "---|" * 8)
    for name, X, g in problems():
        time.sleep(0.3)
        results = [over_seeds(model, X, g) for model in (GaussianMixture, mixture.GaussianMixture)]
        try:
            peer = run_r(
                "mclust", f"Mclust(t(X), {g}, 'VVV', verbose=FALSE)$loglik", "set.seed(1)", X=X
            )
            results.append((peer.seconds, peer.answer[0]))
        except MissingPeerError:
            results.append((np.nan, np.nan))
        cells = (f"{total:,.1f} | {1e3 * seconds:,.1f}" for seconds, total in results)
        print(f"| {name}, {size(X)} | {g} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
