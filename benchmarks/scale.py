"""Files, memory, and a Dask cluster. It writes about 7 GB to the temporary folder."""

import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from benchmarks.data import size
from benchmarks.harness import Case, Peer
from fastmix.classify import ShrunkenCentroids
from fastmix.differential import permutation_test, sam, t_test
from fastmix.mixture import GaussianMixture

same = partial(assert_allclose, rtol=1e-7)


def _labels(X):
    return np.arange(X.shape[0]) < 0.45 * X.shape[0]


def permute(X, count=100):
    return permutation_test(X, _labels(X), n_permutations=count, rng=0).pooled_pvalue


def analyse(X):
    return sam(X, _labels(X), n_permutations=100, rng=0).qvalue


def mix(X, n_steps=20):
    options = {"tol": 0, "accelerate": False, "max_iter": n_steps, "init_params": "k-means++"}
    return GaussianMixture(8, random_state=0, **options).fit(X).log_likelihood_


WIDE_JOBS = {
    "t test": lambda X: t_test(X, _labels(X)).pvalue,
    "Centroids": lambda X: ShrunkenCentroids().fit(X, _labels(X)).offsets_,
    "100 permutations": permute,
    "SAM, 100 permutations": analyse,
}


def _files(X):
    """Written just now, so the operating system still has them in memory."""
    import h5py
    import zarr

    with tempfile.TemporaryDirectory() as folder, h5py.File(Path(folder, "X.h5"), "w") as file:
        for order in "CF":
            np.save(Path(folder, f"{order}.npy"), np.asarray(X, order=order))
            yield f"mapped, {order} order", np.load(Path(folder, f"{order}.npy"), mmap_mode="r")
        yield "HDF5", file.create_dataset("X", data=X)
        chunks = tuple(min(length, 2**20 // min(X.shape)) for length in X.shape)
        yield (
            "Zarr",
            zarr.create_array(Path(folder, "X.zarr"), data=X, chunks=chunks, compressors=None),
        )


def _from_files(X, jobs, most_megabytes):
    tenth = X[:, : X.shape[1] // 10] if len(X) < X.shape[1] else X[: len(X) // 10]
    for name, job in jobs.items():
        peer = Peer("a tenth of the data", partial(job, tenth.copy()), None, 1 / 12)
        yield Case(f"{name}, {size(X)} float32", partial(job, X), [peer], most_megabytes)
    for kind, stored in _files(X):
        for name, job in jobs.items():
            peer = Peer("in memory", partial(job, X), same, 1 / 1.3 if "mapped" in kind else None)
            yield Case(
                f"{name}, {size(X)} float32, {kind}", partial(job, stored), [peer], most_megabytes
            )


def _on(client, job, X):
    with client.as_current():
        return job(X)


def _on_clusters(quick):
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    shrink = 500 if quick else 1
    jobs = {
        "2,500 permutations": (
            partial(permute, count=2500 // shrink),
            (500, 200_000 // shrink),
            (-1, 25_000),
        ),
        "Normal mixture, 40 steps": (
            partial(mix, n_steps=2 if quick else 40),
            (4_000_000 // shrink, 10),
            (1_000_000, -1),
        ),
    }
    with ExitStack() as stack:
        clients = []
        for n_workers in (2, 1):
            options = {
                "threads_per_worker": 1,
                "host": "127.0.0.1",
                "dashboard_address": "127.0.0.1:0",
            }
            cluster = stack.enter_context(LocalCluster(n_workers=n_workers, **options))
            clients.append(stack.enter_context(Client(cluster)))
        for name, (job, shape, chunks) in jobs.items():
            X = da.random.default_rng(0).standard_normal(shape, chunks=chunks).astype("f4")
            held = [client.persist(X) for client in clients]
            for client, array in zip(clients, held, strict=True):
                with client.as_current():
                    wait(array)
            two, one = map(partial, [_on] * 2, clients, [job] * 2, held)
            yield Case(
                f"{name}, {size(X)}, two Dask workers", two, [Peer("one worker", one, same, 1.6)]
            )


def cases(quick):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((50, 2000) if quick else (500, 850_000), dtype=np.float32)
    yield from _from_files(X, WIDE_JOBS, 300)
    yield Case(f"1,000 permutations, {size(X)} float32", partial(permute, X, 1000), [], 300)
    tall = X.reshape(-1, 10)[:20_000_000]
    yield from _from_files(tall, {"Normal mixture, g = 8, 5 steps": partial(mix, n_steps=5)}, 100)
    yield from _on_clusters(quick)
