"""Independent tasks on a caller's executor."""

import multiprocessing
import os
import pickle
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

from fastmix import classify, cluster, mixture, survival, validation
from fastmix._core import executors
from fastmix._core.resampling import Workers, run_tasks
from fastmix._core.threads import thread_count
from tests.scale.jobs import COMPLETE, STUDY, TALL, Y

FEW = TALL[:150, :3]
CALLS = {
    "starts": lambda **e: mixture.StudentMixture(3, n_init=4, random_state=0, **e).fit(FEW).means_,
    "grid": lambda **e: (
        mixture.select_model(
            mixture.GaussianMixture(), FEW, {"n_components": [1, 3, 500]}, rng=0, **e
        ).best.means_
    ),
    "bootstrap": lambda **e: (
        mixture.bootstrap_lrt(mixture.GaussianMixture(), FEW, n_bootstrap=5, rng=0, **e).null
    ),
    "error": lambda **e: (
        validation.estimate_error(
            classify.ShrunkenCentroids(), COMPLETE, Y, method=".632+", n_resamples=9, rng=0, **e
        ).confusion
    ),
    "shuffles": lambda **e: (
        validation.estimate_error(
            classify.SVMRFE(4), COMPLETE, Y, cv=3, n_shuffles=4, rng=0, **e
        ).null
    ),
    "curve": lambda **e: (
        validation.selection_curve(
            classify.WeightedVote(), COMPLETE, Y, cv=3, rng=0, **e
        ).selection_counts
    ),
    "gap": lambda **e: cluster.gap_statistic(FEW, max_clusters=3, n_references=3, rng=0, **e).gap,
    "clest": lambda **e: cluster.clest(FEW, max_clusters=2, n_splits=1, rng=0, **e).agreement,
    "concordance": lambda **e: (
        survival.estimate_concordance(
            survival.SupervisedPCA(5), COMPLETE, np.c_[STUDY.time, STUDY.event], rng=0, **e
        ).risk
    ),
}


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "threads":
        with ThreadPoolExecutor(2) as pool:
            yield pool
    elif request.param == "dask":
        yield request.getfixturevalue("client").get_executor()
    else:
        yield request.getfixturevalue("processes")


@pytest.mark.parametrize("name", CALLS)
def test_the_result_is_the_local_one(name, executor):
    assert_array_equal(CALLS[name](executor=executor), CALLS[name]())


class Traveller:
    """Notes each process in which it is unpacked."""

    def __init__(self, log):
        self.log = log

    def __deepcopy__(self, _):
        return self

    def __setstate__(self, state):
        self.log = state["log"]
        with self.log.open("a") as file:
            print(os.getpid(), file=file)


def _report(_shared):
    blas = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return os.getpid(), thread_count(None), max(blas)


def test_data_goes_once_to_each_worker_and_tasks_keep_to_one_core(executor, tmp_path):
    log = tmp_path / "log"
    log.touch()
    with Workers(Traveller(log), None, False, executor) as workers:
        reports = workers.run([_report] * 20, "") + workers.run([_report] * 20, "")
    arrivals = [int(pid) for pid in log.read_text().split() if int(pid) != os.getpid()]
    assert len(arrivals) == len(set(arrivals))
    assert set(arrivals) >= {pid for pid, *_ in reports} - {os.getpid()}
    assert {report[1:] for report in reports} == {(1, 1)}


class Elsewhere(Executor):
    """As if on another machine: everything is pickled, and the temporary folder is not shared."""

    def submit(self, function, *arguments):
        future = Future()
        arguments = [a / "absent" if isinstance(a, os.PathLike) else a for a in arguments]
        try:
            future.set_result(function(*pickle.loads(pickle.dumps(arguments))))
        except executors._NotHereError as error:
            future.set_exception(error)
        return future


def test_workers_that_share_no_folder():
    assert_array_equal(CALLS["error"](executor=Elsewhere()), CALLS["error"]())


def _fail(number, _):
    raise KeyError(number)


def test_a_failure_is_raised_and_leaves_no_file(executor, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyError):
        run_tasks(_fail, 5, np.random.default_rng(0), None, False, "", executor)
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(TypeError, match="executor must be"):
        CALLS["gap"](executor=2)


def test_a_curve_outlives_its_executor():
    with ThreadPoolExecutor(2) as pool:
        curve = validation.selection_curve(
            classify.WeightedVote(), COMPLETE, Y, cv=3, rng=0, executor=pool
        )
    assert 0 <= pickle.loads(pickle.dumps(curve)).nested_error == curve.nested_error < 0.5
