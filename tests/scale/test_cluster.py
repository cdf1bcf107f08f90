"""X as a Dask array on a real cluster."""

import os
import signal
from itertools import count

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastmix._core import dask_store
from fastmix._core.store import FEATURES, SAMPLES
from fastmix._core.table import as_table
from fastmix.differential import permutation_test, t_test
from fastmix.mixture import GaussianMixture, select_model
from tests.scale import jobs

pytestmark = pytest.mark.filterwarnings("ignore:EM did not converge")


def suitably_chunked(name):
    if name in jobs.FITS or name == "wide factors":
        return lambda X: da.from_array(X, (len(X) // 3 + 1, -1))
    return lambda X: da.from_array(X, (-1, (37, 1, 0, 37, 136)))


@pytest.mark.parametrize("name", jobs.JOBS)
def test_every_job_gives_the_local_result(name, client):
    jobs.check(name, suitably_chunked(name))


def test_any_chunking(client):
    @settings(max_examples=8)
    @given(
        st.sampled_from(["permutation_test", "sam", "labels"]),
        st.floats(0.1, 1),
        st.floats(0.05, 1),
    )
    def check(name, height, width):
        shares = height, width
        jobs.check(
            name,
            lambda X: da.from_array(X, tuple(np.ceil(np.multiply(X.shape, shares)).astype(int))),
        )

    check()


def test_only_unsuitable_chunks_are_rechunked(client):
    def parts(chunks, axis):
        store = as_table(da.zeros((100, 40_000), chunks=chunks), in_blocks=True).values
        return [part.stop - part.start for part in store.parts(axis)]

    assert parts((100, 15_000), FEATURES) == [15_000, 15_000, 10_000]
    assert (
        parts((10, 15_000), FEATURES)
        == parts(-1, FEATURES)
        == parts((100, 400), FEATURES)
        == [20_000] * 2
    )
    assert parts((100, 15_000), SAMPLES) == [50, 50]


def bytes_moved(client):
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_outgoing_log))
    return sum(entry["total"] for log in logs.values() for entry in log)


def test_the_data_stays_put(client):
    X = da.random.default_rng(0).normal(size=(400_000, 10), chunks=(100_000, 10)).persist()
    X.sum().compute()
    before = bytes_moved(client)
    GaussianMixture(3, max_iter=3, tol=0, random_state=0, init_params="k-means++").fit(X)
    assert bytes_moved(client) - before < X.nbytes / 50
    wide = da.random.default_rng(0).normal(size=(2000, 4000), chunks=(-1, 1000)).persist()
    wide.sum().compute()
    before = bytes_moved(client)
    permutation_test(wide, np.arange(2000) % 2, n_permutations=50)
    assert bytes_moved(client) - before < wide.nbytes / 20
    wide.rechunk((500, -1)).map_blocks(np.sort).sum().compute()
    assert bytes_moved(client) - before > wide.nbytes / 20  # so the log does see transfers


@pytest.mark.parametrize("name", ["permutation_test", "sam", "factors"])
def test_killing_a_worker_changes_nothing(name, client, monkeypatch):
    passes, gather, before = count(), client.gather, set(client.run(os.getpid).values())

    def kill_and_gather(futures):
        if next(passes) == 2:
            os.kill(min(before), signal.SIGKILL)
        return gather(futures)

    monkeypatch.setattr(dask_store.active_client(), "gather", kill_and_gather)
    jobs.check(name, suitably_chunked(name))
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before


def test_errors_give_the_place_in_the_whole(client):
    X = jobs.COMPLETE.copy()
    X[21, 190] = -np.inf
    for call in (t_test, GaussianMixture(covariance_type="diag").fit):
        with pytest.raises(ValueError, match="infinity at row 21, column 190"):
            call(da.from_array(X, 16))
    lazy = da.from_array(X)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        t_test(lazy[lazy[:, 0] > 8])
    with pytest.raises(ValueError, match="needs X in memory"):
        select_model(GaussianMixture(), lazy, {"n_components": [1]}, executor=client)


def test_labels_may_be_lazy_too(client):
    found = t_test(da.from_array(jobs.WIDE), da.from_array(jobs.Y))
    assert np.array_equal(found.pvalue, t_test(jobs.WIDE, jobs.Y).pvalue, equal_nan=True)
