"""X on disk."""

import subprocess
import sys

import dask.array as da
import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose

from fastmix import transposed
from fastmix._core import store, table
from fastmix.classify import SVMRFE, ShrunkenCentroids
from fastmix.differential import t_test
from fastmix.mixture import FactorMixture, GaussianMixture, _base
from tests.scale import jobs

pytestmark = pytest.mark.filterwarnings("ignore:EM did not converge")


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    for module in (store, table):
        monkeypatch.setattr(module, "BLOCK_BYTES", 9000)


@pytest.fixture
def stores(tmp_path):
    with h5py.File(tmp_path / "X.h5", "w") as file:

        def mapped(X):
            np.save(tmp_path / "X.npy", np.asfortranarray(X, ">f8"))
            return np.load(tmp_path / "X.npy", mmap_mode="r")

        yield {
            "hdf5": lambda X: file.create_dataset("X", data=X),
            "hdf5 by rows": lambda X: file.create_dataset(
                "X", data=X, chunks=(2, X.shape[1]), compression="lzf"
            ),
            "hdf5 transposed": lambda X: transposed(file.create_dataset("X", data=X.T)),
            "zarr by columns": lambda X: zarr.create_array(
                tmp_path / "X", data=X, chunks=(len(X), 3)
            ),
            "big-endian map": mapped,
            "dask, with no cluster": lambda X: da.from_array(X, (len(X) // 2, 150)),
        }


KINDS = [
    "hdf5",
    "hdf5 by rows",
    "hdf5 transposed",
    "zarr by columns",
    "big-endian map",
    "dask, with no cluster",
]


@pytest.mark.kernel
@pytest.mark.parametrize("name", jobs.JOBS)
def test_every_job_gives_the_result_in_memory(name, stores):
    jobs.check(name, stores["hdf5"])


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("name", ["permutation_test", "centroids", "labels"])
def test_every_kind_of_file(name, kind, stores):
    jobs.check(name, stores[kind])


@pytest.mark.parametrize("name", ["default", "weighted"])
def test_a_long_array_is_taken_in_blocks(name, monkeypatch):
    expected = jobs.FITS[name](jobs.TALL)
    monkeypatch.setattr(_base, "LONGEST", 100)
    assert_allclose(jobs.FITS[name](jobs.TALL)[0], expected[0], rtol=1e-8)


class Counted:
    """Counts the values in the chunks that each read touches."""

    def __init__(self, X, chunks):
        self._X, self.chunks, self.shape, self.dtype, self.n_read = X, chunks, X.shape, X.dtype, 0

    def __getitem__(self, key):
        spans = [part.indices(size)[:2] for part, size in zip(key, self.shape, strict=True)]
        self.n_read += np.prod(
            [(-(-b // c) - a // c) * c for (a, b), c in zip(spans, self.chunks, strict=True)]
        )
        return self._X[key]


@pytest.mark.parametrize("chunks", [(1, 200), (200, 1), (20, 20), (50, 100)])
def test_a_pass_unpacks_each_chunk_once_in_either_order(chunks):
    X = np.random.default_rng(0).normal(size=(200, 200))
    source = Counted(X, chunks)
    t_test(source, np.arange(200) % 2)
    assert source.n_read == X.size
    source, model = Counted(X, chunks), GaussianMixture(covariance_type="diag").fit(X)
    assert_allclose(model.score(source), model.score(X))
    assert source.n_read == X.size


def test_errors_give_the_place_in_the_whole(stores):
    X = jobs.COMPLETE.copy()
    X[21, 190] = np.inf
    bad, model = stores["hdf5"](X), FactorMixture().fit(jobs.STUDY.X)
    fitted = ShrunkenCentroids().fit(jobs.COMPLETE, jobs.Y)
    calls = [
        *jobs.EXACT.values(),
        FactorMixture().fit,
        model.predict,
        model.transform,
        fitted.predict,
    ]
    for call in [*calls, lambda X: ShrunkenCentroids().fit(X, jobs.Y)]:
        with pytest.raises(ValueError, match="infinity at row 21, column 190"):
            call(bad)


def test_copied_features_in_a_file(stores):
    X = jobs.TALL[:600, [0, 1, 2, 3, 4, 4]]
    found, expected = (FactorMixture(1, 2).fit(data) for data in (stores["hdf5"](X), X))
    assert not found.collapsed_
    assert_allclose(found.log_likelihood_, expected.log_likelihood_, rtol=1e-4)


def test_other_methods_read_it_whole_or_refuse_at_once(stores, tmp_path):
    ranks = (
        SVMRFE().fit(X, jobs.Y).ranking_ for X in (stores["hdf5"](jobs.COMPLETE), jobs.COMPLETE)
    )
    assert np.array_equal(*ranks)
    with pytest.raises(MemoryError, match="holds all of X"):
        SVMRFE().fit(zarr.empty((30, 10**12), chunks=(30, 10**5)), jobs.Y)
    for shape, dtype, message in [
        ((9,), "f8", "must be 2-D"),
        ((0, 3), "f8", "0 sample"),
        ((9, 3), "c8", "Complex"),
    ]:
        with pytest.raises(ValueError, match=message):
            t_test(zarr.zeros(shape, dtype=dtype))


CAPPED = """
import resource, sys, warnings
import h5py, numpy as np, zarr
from fastmix import classify, differential, mixture
from fastmix._core import store

warnings.filterwarnings("ignore", "EM did not converge")
X = np.load(sys.argv[1], mmap_mode="r")
file = h5py.File(sys.argv[2])
y, tall = np.arange(len(X)) % 2, X.reshape(-1, 10)
model = mixture.GaussianMixture(2, init_params="k-means++", max_iter=2, random_state=0)
jobs = [
    lambda wide, tall: differential.permutation_test(wide, y, n_permutations=9, rng=0).pi0,
    lambda wide, tall: differential.sam(wide, y, n_permutations=12, rng=0).pi0,
    lambda wide, tall: classify.ShrunkenCentroids().fit(wide, y).score(wide, y),
    lambda wide, tall: model.fit(tall).log_likelihood_,
]
for job in jobs:  # libraries and threads are loaded before the cap
    job(X[:, :3000], tall[:300_000])
used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes // 4,) * 2)
try:
    np.array(X[: len(X) // 2])
except MemoryError:
    print("capped")
for job in jobs:
    print(np.isclose(job(X, tall), job(file["wide"], file["tall"]), rtol=1e-12))
"""


@pytest.mark.memory_cap
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this cap")
def test_a_file_four_times_a_hard_memory_cap(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (2000, 50_000))
    np.random.default_rng(0).random(dtype=np.float32, out=X)
    with h5py.File(tmp_path / "X.h5", "w") as file:
        file["wide"], file["tall"] = X, X.reshape(-1, 10)
    paths = [tmp_path / "X.npy", tmp_path / "X.h5"]
    run = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True)
    for path in paths:
        path.unlink()
    assert run.stdout.split() == ["capped", "True", "True", "True", "True"], run.stderr
