import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fastmix._core import limits, progress, threads
from fastmix._core.blas import serial_blas
from fastmix.mixture import GaussianMixture


def both_threads_meet():
    barrier = threading.Barrier(2, timeout=30)
    return sorted(threads.map_tasks(lambda _: barrier.wait(), range(2), 2)) == [0, 1]


def test_tasks_run_together_in_order_and_nested_work_is_serial():
    assert both_threads_meet()
    assert threads.map_tasks(lambda i: (i, threads.thread_count(2)), range(50), 2) == [
        (i, 1) for i in range(50)
    ]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failure_stops_the_other_workers(error):
    barrier = threading.Barrier(2, timeout=30)

    def work(task):
        barrier.wait()
        while task == 0:
            threads.checkpoint()
        raise error

    with pytest.raises(error):
        threads.map_tasks(work, range(2), 2)
    assert both_threads_meet()


@pytest.mark.skipif(sys.platform == "win32", reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_the_pool_works_after_a_fork():
    assert both_threads_meet()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(both_threads_meet)


def test_many_callers_at_once_get_the_same_fit():
    X = np.random.default_rng(0).normal(size=(20_000, 8)) + 4 * (np.arange(20_000) % 3)[:, None]
    with ThreadPoolExecutor(6) as callers:
        fits = callers.map(
            lambda _: GaussianMixture(3, random_state=0, n_threads=2).fit(X), range(12)
        )
    assert len({fit.log_likelihood_ for fit in fits}) == 1


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        ({"cpu.max": "50000 100000"}, 0.5),
        ({"cpu.max": "max 100000"}, np.inf),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
        ({}, np.inf),
    ],
)
def test_cgroup_quota(files, quota, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "_CGROUP", tmp_path)
    assert limits.cpu_quota.__wrapped__() == quota


def test_omp_num_threads_is_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (threads.thread_count(None), threads.thread_count(3)) == (1, 3)


@pytest.mark.parametrize(
    ("show", "is_terminal", "patience", "drawn"),
    [
        (None, True, 0, True),
        (None, True, 99, False),
        (None, False, 0, False),
        (True, False, 99, True),
        (False, True, 0, False),
    ],
)
def test_when_a_bar_is_drawn(show, is_terminal, patience, drawn, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with progress.Progress(show, 2, "working") as bar:
        bar.advance()
    assert ("working" in capsys.readouterr().err) == drawn


def test_the_blas_limit_is_restored_by_whichever_thread_leaves_last():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def limited():
        with threadpool_limits(1):
            return counts()

    before, limit = counts(), serial_blas()
    with ThreadPoolExecutor(1) as other:
        with serial_blas():
            other.submit(limit.__enter__).result()
        assert other.submit(counts).result() == {1}
        other.submit(limit.__exit__, None, None, None).result()
        assert counts() == before
        assert limited() == other.submit(limited).result() == {1}
