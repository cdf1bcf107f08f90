"""How soon Ctrl-C ends each long call. Run with `python -m benchmarks.interrupts`."""

import os
import signal
import threading
import time
import warnings

import numpy as np

from fastmix import classify, cluster, differential, fdr, mixture, preprocess, survival, validation


def jobs():
    rng = np.random.default_rng(0)
    wide = rng.standard_normal((500, 200_000), "f4")
    tall = rng.standard_normal((3_000_000, 20), "f4")
    square = tall.reshape(-1, 3000)[:6000]
    y = np.arange(500) % 2
    follow_up = (rng.random(500), np.ones(500))
    gappy = np.where(rng.random((500, 40_000)) < 0.05, np.nan, wide[:, :40_000])
    two = np.arange(len(tall)) % 2
    return {
        "permutation_test": lambda: differential.permutation_test(wide, y),
        "sam": lambda: differential.sam(wide, y),
        "beta_mixture": lambda: fdr.beta_mixture(
            rng.beta(0.5, 1, 10**6), criterion="bootstrap", n_bootstrap=999
        ),
        "GaussianMixture": lambda: mixture.GaussianMixture(20).fit(tall),
        "GaussianMixture, 1,000 features": lambda: mixture.GaussianMixture(4).fit(
            tall.reshape(-1, 1000)
        ),
        "FactorMixture": lambda: mixture.FactorMixture(5, 10, n_init=4).fit(wide),
        "bootstrap_lrt": lambda: mixture.bootstrap_lrt(mixture.GaussianMixture(), tall[:100_000]),
        "EmmixGene": lambda: cluster.EmmixGene().fit(wide),
        "KMeans": lambda: cluster.KMeans(50).fit(tall[:2_000_000]),
        "hierarchical": lambda: cluster.hierarchical(tall.reshape(-1, 50)[:20_000]),
        "gap_statistic": lambda: cluster.gap_statistic(wide[:, :50_000]),
        "ShrunkenCentroidsCV": lambda: classify.ShrunkenCentroidsCV(cv=500).fit(wide, y),
        "SupportVectorClassifier": lambda: classify.SupportVectorClassifier().fit(
            tall[:200_000], two[:200_000]
        ),
        "SVMRFE": lambda: classify.SVMRFE(schedule="one").fit(wide, y),
        "FisherDiscriminant": lambda: classify.FisherDiscriminant().fit(square, two[:6000]),
        "FisherDiscriminant, selecting": lambda: classify.FisherDiscriminant(50).fit(
            wide[:, :50_000], y
        ),
        "estimate_error": lambda: validation.estimate_error(
            classify.SVMRFE(), wide, y, method=".632+"
        ),
        "cox": lambda: survival.cox(
            tall.reshape(-1, 300)[:30_000], rng.random(30_000), np.ones(30_000)
        ),
        "cox_screen": lambda: survival.cox_screen(wide, *follow_up, covariates=tall[:500]),
        "knn_impute": lambda: preprocess.knn_impute(gappy),
    }


def wait_after(job, delay):
    """Seconds from Ctrl-C until the call returns; None if it had finished."""
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    start = time.perf_counter()
    timer.start()
    try:
        job()
        timer.cancel()
        timer.join()
    except KeyboardInterrupt:
        return time.perf_counter() - start - delay
    return None


def main():
    warnings.simplefilter("ignore")
    for name, job in jobs().items():
        waits = [wait for delay in (0.3, 1.5, 3) if (wait := wait_after(job, delay)) is not None]
        print(f"{name}: {max(waits):.2f} s" if waits else f"{name}: finished first", flush=True)


if __name__ == "__main__":
    main()
