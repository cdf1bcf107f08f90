import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import rdata
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.feature_selection import f_regression

from fastmix.datasets import _files, load, simulate_study


@pytest.mark.parametrize(
    ("name", "shape", "class_sizes", "n_events"),
    [
        ("srbct", (88, 2308), [11, 29, 18, 25, 5], None),
        ("colon", (62, 2000), [22, 40], None),
        ("leukemia", (72, 7129), [47, 25], None),
        ("brca", (15, 3226), [7, 8], None),
        ("breast", (78, 4705), [44, 34], 34),
        ("lung", (86, 7129), None, 24),
        ("nki70", (144, 70), None, 48),
    ],
)
def test_public_studies(public, name, shape, class_sizes, n_events):
    study = public(name)
    assert study.to_frame().shape == shape
    assert study.to_frame().index.is_unique
    assert np.isfinite(study.X).all()
    assert (
        None if study.y is None else np.unique(study.y, return_counts=True)[1].tolist()
    ) == class_sizes
    assert (None if study.event is None else study.event.sum()) == n_events


def test_nki70_has_its_clinical_columns(public):
    assert public("nki70").clinical.columns.tolist() == ["Diam", "N", "ER", "Grade", "Age"]


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A made-up file in the form of the lung study's, on a loopback server."""
    source = tmp_path / "server"
    source.mkdir()
    rdata.write_rda(source / "toy.rda", {"values": np.arange(3.0)})
    digest = hashlib.sha256((source / "toy.rda").read_bytes()).hexdigest()
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=source)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        registry = tmp_path / "sources.txt"
        registry.write_text(
            f"toy.rda sha256:{digest} http://127.0.0.1:{server.server_port}/toy.rda"
        )
        monkeypatch.setattr(_files, "REGISTRY", registry)
        monkeypatch.setenv("FASTMIX_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield source / "toy.rda", tmp_path / "data" / "toy.rda"
        server.shutdown()


def test_a_file_is_downloaded_once(served):
    assert _files.read("toy.rda")["values"].tolist() == [0, 1, 2]
    served[0].unlink()
    assert _files.read("toy.rda")["values"].tolist() == [0, 1, 2]


def test_a_damaged_download_is_not_kept(served):
    served[0].write_bytes(b"other")
    with pytest.raises(ValueError, match="SHA256"):
        _files.read("toy.rda")
    assert not served[1].exists()


def test_a_users_file_is_never_overwritten(served):
    served[1].parent.mkdir()
    served[1].write_bytes(b"mine")
    with pytest.raises(ValueError, match="wrong checksum"):
        _files.read("toy.rda")
    assert served[1].read_bytes() == b"mine"


def test_a_failed_download_says_what_to_do(served):
    served[0].unlink()
    with pytest.raises(OSError, match="FASTMIX_DATA"):
        _files.read("toy.rda")


def test_an_unknown_name_lists_the_known():
    with pytest.raises(ValueError, match="'srbct', 'colon'"):
        load("iris")


def test_a_simulation_has_the_truth_that_it_reports():
    study = simulate_study(4000, 200, n_subtypes=3, effect=1, correlation=0.4, rng=0)
    a, b = study.X[study.y == "A"], study.X[study.y == "B"]
    assert_allclose(
        np.abs(a.mean(axis=0) - b.mean(axis=0)) / a.std(axis=0), study.changed, atol=0.15
    )
    marks = stats.f_oneway(*(study.X[study.subtype == k] for k in range(3))).pvalue < 1e-9
    assert (marks.sum(), (marks & study.changed).sum()) == (10, 0)
    follows = f_regression(study.X, np.log(study.time))[1] < 1e-9
    assert_array_equal(follows, study.prognostic)
    assert np.median(np.corrcoef(a.T)[:20, :20]) == pytest.approx(0.4, abs=0.05)
    assert abs(np.corrcoef(a.T)[:20, 20:].mean()) < 0.02
    assert 1 - study.event.mean() == pytest.approx(0.33, abs=0.04)
    assert np.unique(study.y[study.test], return_counts=True)[1].tolist() == [500, 500]
    assert_array_equal(simulate_study(rng=1).X, simulate_study(rng=1).X)
