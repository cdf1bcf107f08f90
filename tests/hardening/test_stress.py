"""Threads, fork, Ctrl-C, leaks, huge arrays and memory caps."""

import gc
import os
import re
import signal
import subprocess
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info

from fastmix import (
    classify,
    cluster,
    differential,
    fdr,
    mixture,
    preprocess,
    steps,
    survival,
    validation,
)
from fastmix._core import progress
from fastmix.datasets import simulate_study

STUDY = simulate_study(24, 64, effect=4, n_changed=20, rng=0)
X, Y = STUDY.X, STUDY.y
GAPPY = np.where(np.arange(X.size).reshape(X.shape) % 23 == 0, np.nan, X)
JOBS = {
    "t_test": lambda: differential.moderated_t(GAPPY, Y).pvalue,
    "permutations": lambda: (
        differential.permutation_test(X, Y, n_permutations=20, rng=0).maxt_pvalue
    ),
    "sam": lambda: differential.sam(X, Y, n_permutations=20, rng=0).qvalue,
    "local_fdr": lambda: fdr.local_fdr(z=X[0] - 8).lfdr,
    "t mixture": lambda: (
        mixture.StudentMixture(2, init_params="kmeans", covariance_type="diag", random_state=0)
        .fit(X)
        .predict_proba(X)
    ),
    "factors": lambda: mixture.FactorMixture(2, labels_init=Y).fit_transform(X),
    "screen": lambda: cluster.screen_genes(X[:, :2], n_init=2, rng=0).statistic,
    "centroids": lambda: (
        classify.ShrunkenCentroidsCV(cv=2, random_state=0).fit(X, Y).predict_proba(X)
    ),
    "resampled RFE": lambda: (
        validation.estimate_error(classify.SVMRFE(16), X, Y, cv=2, rng=0).confusion
    ),
    "cox": lambda: survival.cox_screen(X, STUDY.time, STUDY.event).coef,
    "imputation": lambda: preprocess.knn_impute(GAPPY),
    "steps": lambda: steps.m_step(X[:, :3], np.ones((24, 2))).covariances,
}


def run_all(_=None):
    return np.hstack([job().ravel() for job in JOBS.values()])


def test_many_threads_at_once():
    expected, blas = run_all(), [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(12) as pool:
        for found in pool.map(run_all, range(36)):
            assert_array_equal(found, expected)
    assert [pool["num_threads"] for pool in threadpool_info()] == blas


def test_inside_joblib_workers():
    expected = run_all()
    for found in Parallel(2)(delayed(run_all)() for _ in range(2)):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_after_a_fork_while_other_threads_are_in_calls():
    expected = run_all()
    with (
        ThreadPoolExecutor(2) as pool,
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
    ):
        busy = [pool.submit(run_all) for _ in range(8)]
        children = []
        for _ in range(5):
            if (child := os.fork()) == 0:
                signal.alarm(120)
                try:
                    os._exit(0 if np.array_equal(run_all(), expected, equal_nan=True) else 1)
                finally:
                    os._exit(2)
            children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 5
    assert_array_equal(busy[-1].result(), expected)


def traced_growth(call, n_calls):
    tracemalloc.start()
    try:
        sizes = []
        for count in (min(n_calls, 200), n_calls):  # caches and free lists fill in the first round
            for _ in range(count):
                call()
            gc.collect()
            # Python keeps a bounded cache of short strings, the names of the methods it has seen.
            traces = tracemalloc.take_snapshot().traces
            sizes.append(sum(trace.size for trace in traces if trace.size >= 80))
            del traces
        return sizes[1] - sizes[0]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", JOBS)
def test_repeated_calls_leak_nothing(name, request, monkeypatch):
    """Kernels allocate through Python, so this sees their memory. The least leak is 128 bytes."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    n_calls = 10_000 if request.config.getoption("--hypothesis-profile") == "thorough" else 100
    # A leak shows every time, and a cache that is still filling does not.
    assert any(traced_growth(JOBS[name], n_calls) < 64 * min(n_calls, 1000) for _ in range(3))


def test_ten_thousand_single_steps_and_errors_leak_nothing():
    model, bad = mixture.GaussianMixture().fit(X[:, :3]), np.full((2, 3), np.nan)
    state = model.weights_, model.means_, model.covariances_

    def calls():
        model.predict(X[:1, :3]), steps.em_step(X[:, :3], *state)
        try:
            steps.em_step(bad, *state)
        except ValueError:
            return
        raise AssertionError

    assert traced_growth(calls, 10_000) < 64_000


LONG = {
    "mixture": lambda: mixture.GaussianMixture(2, covariance_type="diag", random_state=0),
    "starts": lambda: mixture.FactorMixture(2, n_init=4, random_state=0),
    "centroids": lambda: classify.ShrunkenCentroidsCV(random_state=0),
    "elimination": classify.SVMRFE,
    "forward selection": lambda: classify.FisherDiscriminant(3),
    "k-means": lambda: cluster.KMeans(2, random_state=0),
    "EMMIX-GENE": lambda: cluster.EmmixGene(random_state=0),
}


@pytest.fixture
def _listening():
    """A shell starts background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_listening")
@pytest.mark.parametrize("name", LONG)
def test_ctrl_c_leaves_the_estimator_usable(name, monkeypatch):
    """benchmarks/interrupts.py measures how soon it returns."""
    model = LONG[name]().fit(X, Y)
    expected, advance = model.predict(X), progress.Progress.advance

    def interrupt(*arguments):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)
        advance(*arguments)

    monkeypatch.setattr(progress.Progress, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(progress=True).fit(X[::-1], Y)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.fit(X, Y).predict(X), expected)


@pytest.mark.parametrize("name", LONG)
def test_long_fits_can_show_progress(name, capsys):
    LONG[name]().set_params(progress=True).fit(X, Y)
    assert re.search(r"%\||EM steps: \d", capsys.readouterr().err)


@pytest.mark.skipif(sys.platform != "linux", reason="untouched pages must cost nothing")
def test_offsets_past_two_to_the_32():
    """A few samples, far apart in one array of 6 billion elements."""
    small = (X * 10).astype("u1")
    spread_out = np.zeros((24, 2**28), "u1")[:, -64:]
    spread_out[:] = small
    for job in (
        lambda X: differential.permutation_test(X, Y, n_permutations=20, rng=0).pooled_pvalue,
        lambda X: classify.ShrunkenCentroidsCV(cv=2, random_state=0).fit(X, Y).predict_proba(X),
        lambda X: mixture.FactorMixture(2, labels_init=Y).fit_transform(X),
        lambda X: (
            mixture.GaussianMixture(2, covariance_type="diag", random_state=0).fit(X.T).means_
        ),
        lambda X: survival.cox_screen(X, STUDY.time, STUDY.event).coef,
        lambda X: classify.SVMRFE().fit(X, Y).coef_,
    ):
        assert_allclose(job(spread_out), job(small), rtol=1e-9)


def test_more_than_two_to_the_31_values():
    """Overlapping rows, so that the array takes little room."""
    n, p = 2200, 1_000_000
    line = np.random.default_rng(0).integers(9, size=n + p, dtype="u1")
    wide, y = np.lib.stride_tricks.sliding_window_view(line, p)[:n], np.arange(n) % 3 == 0
    assert wide.size > 2**31
    assert_array_equal(
        differential.t_test(wide, y).pvalue[-9:], differential.t_test(wide[:, -9:].copy(), y).pvalue
    )
    step = steps.em_step(
        wide.T, [1.0], np.full((1, n), 4.0), np.ones((1, n)), covariance_type="diag", n_threads=None
    )
    assert_allclose(step.means[0, [0, -1]], [wide[0].mean(), wide[-1].mean()])


REFUSALS = """
import resource
import numpy as np, scipy.sparse
from fastmix import *

def kilobytes(name):
    return int(open("/proc/self/status").read().split(name + ":")[1].split()[0])

def huge(n, p):
    return np.lib.stride_tricks.sliding_window_view(np.random.default_rng(0).random(n + p), p)[:n]

y, fitted = np.arange(60) % 2, mixture.GaussianMixture().fit(huge(9, 1))
calls = [
    lambda: mixture.GaussianMixture(reg_covar=1).fit(huge(60, 50_000)),
    lambda: mixture.FactorMixture(2, 20, reg_covar=1).fit(huge(3, 2_000_000)),
    lambda: fitted.sample(10**9),
    lambda: cluster.hierarchical(huge(50_000, 3)),
    lambda: cluster.gap_statistic(huge(10**4, 10**5)),
    lambda: classify.ShrunkenCentroidsCV(10**8).fit(huge(60, 9), y),
    lambda: classify.FisherDiscriminant().fit(huge(30_000, 30_000), np.arange(30_000) % 2),
    lambda: classify.FisherDiscriminant(2).fit(huge(10**4, 10**5), np.arange(10**4) % 2),
    lambda: classify.SVMRFE().fit(scipy.sparse.csr_array((60, 10**8)), y),
    lambda: preprocess.standardize(huge(10**4, 10**5)),
    lambda: preprocess.knn_impute(huge(10**3, 10**5)),
    lambda: survival.cox(huge(30_000, 6000), np.arange(30_000), np.ones(30_000)),
    lambda: steps.m_step(huge(2, 50_000), np.ones((2, 1))),
    lambda: datasets.simulate_study(10**4, 10**5),
]
used = kilobytes("VmData") * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**30,) * 2)
for call in calls:
    try:
        call()
    except MemoryError as error:
        print(error)
print(kilobytes("VmHWM") // 1024)
"""


@pytest.mark.memory_cap
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
def test_what_cannot_fit_is_refused_before_it_is_allocated():
    run = subprocess.run([sys.executable, "-c", REFUSALS], capture_output=True, text=True)
    *messages, peak_megabytes = run.stdout.splitlines()
    assert ["would need" in message for message in messages] == [True] * 14, run.stdout + run.stderr
    assert int(peak_megabytes) < 700
