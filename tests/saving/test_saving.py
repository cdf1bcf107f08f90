import json
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import model_selection
from sklearn.base import clone

from fastmix import NotFittedError, load, save
from fastmix._saving._files import FORMAT_VERSION
from fastmix.classify import ShrunkenCentroids, ShrunkenCentroidsCV
from fastmix.mixture import GaussianMixture
from tests.saving import samples
from tests.saving.samples import X, Y, outputs
from tests.support import estimator_classes

HERE = Path(__file__).parent
NAMES = sorted(path.stem for path in HERE.glob(f"format_{FORMAT_VERSION}/[A-Z]*.npz"))
fitted_models = cache(samples.fitted_models)


def contents(value):
    """Every attribute, to any depth, with its type."""
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if hasattr(value, "__dict__") or isinstance(value, dict):
        items = value if isinstance(value, dict) else vars(value)
        return type(value), {name: contents(item) for name, item in items.items()}
    if isinstance(value, (tuple, list)):
        return type(value), [contents(item) for item in value]
    return type(value), getattr(value, "dtype", None), value


def test_there_is_a_sample_of_every_estimator():
    assert {name.partition("-")[0] for name in NAMES} == {
        kind.__name__ for kind in estimator_classes()
    }


@pytest.mark.parametrize("name", NAMES)
def test_a_model_comes_back_whole(name, tmp_path):
    model, path = fitted_models()[name], tmp_path / "model"
    save(model, path)
    assert_equal(contents(load(path)), contents(model))
    assert_array_equal(outputs(load(str(path))), outputs(model))
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model))), outputs(model))
    with np.load(path, allow_pickle=False) as archive:
        assert all(archive[key].dtype != object for key in archive)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_files_of_every_format_still_open_whole(version):
    with np.load(HERE / f"format_{version}/outputs.npz") as expected:
        for name in expected:
            model = load(HERE / f"format_{version}/{name}.npz")
            assert_allclose(outputs(model), expected[name], rtol=1e-9, atol=1e-12, err_msg=name)
            assert vars(model).keys() == vars(fitted_models()[name]).keys()


@pytest.mark.parametrize(
    "labels",
    [
        Y,
        Y == "ko",
        (Y == "ko") * np.uint8(200),
        pd.Series(Y, dtype="category"),
        pl.Series(Y),
        Y.astype("S"),
    ],
    ids=range(6),
)
@pytest.mark.parametrize(
    "names", [range(6), list("aabbcc"), [("a", j) for j in range(6)]], ids=range(3)
)
def test_labels_and_names_keep_their_types(labels, names, tmp_path):
    frame = X.set_axis(names, axis=1)
    model = ShrunkenCentroids().fit(frame, labels)
    save(model, tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict(frame), model.predict(frame), strict=True)
    assert load(tmp_path / "m").feature_names_in_.tolist() == list(names)


@pytest.mark.parametrize(
    "options",
    [
        {"cv": model_selection.StratifiedKFold(3, shuffle=True, random_state=1)},
        {
            "cv": model_selection.RepeatedStratifiedKFold(
                n_splits=2, n_repeats=2, random_state=np.random.RandomState(1)
            )
        },
        {"cv": model_selection.PredefinedSplit(np.arange(36) % 3)},
        {"cv": [(range(20), np.arange(20, 36))]},
        {"random_state": np.random.RandomState(3), "thresholds": np.float32([0, 0.5])},
        {"random_state": np.int64(4), "priors": pd.Series({"wt": 0.2, "ko": 0.8})},
    ],
    ids=range(6),
)
def test_a_loaded_model_refits_the_same(options, tmp_path):
    model = ShrunkenCentroidsCV(**options).fit(X, Y)
    save(model, tmp_path / "m")
    again = load(tmp_path / "m").fit(X.iloc[:, -1:] % 2, Y)
    assert_array_equal(again.cv_error_, model.fit(X.iloc[:, -1:] % 2, Y).cv_error_)


def test_an_executor_stays_behind(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        model = GaussianMixture(n_init=2, executor=pool).fit(X)
        save(model, tmp_path / "m")
        assert clone(model).executor is model.executor is pool
    assert load(tmp_path / "m").executor is pickle.loads(pickle.dumps(model)).executor is None


@pytest.fixture
def saved(tmp_path):
    save(fitted_models()["ShrunkenCentroids"], tmp_path / "model.npz")
    return tmp_path / "model.npz"


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    class Mine(ShrunkenCentroids):
        pass

    before, model = saved.read_bytes(), ShrunkenCentroids().fit(X, Y)
    with pytest.raises(NotFittedError):
        save(ShrunkenCentroids(), saved)
    with pytest.raises(TypeError, match="must be one of fastmix's estimators"):
        save(saved, model)
    with pytest.raises(TypeError, match="pickle a subclass"):
        save(Mine().fit(X, Y), saved)
    with pytest.raises(TypeError, match="priors holds a function"):
        save(clone(model).fit(X, Y).set_params(priors=lambda: 0), saved)
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        save(model, saved.parent / "absent" / "model.npz")

    def run_out_of_space(file, **_):
        file.write(b"PK")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", run_out_of_space)
    with pytest.raises(OSError, match="No space"):
        save(model, saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_again_keeps_links_and_permissions(saved):
    link = saved.with_name("link")
    link.symlink_to(saved)
    saved.chmod(0o600)
    save(GaussianMixture().fit(X), link)
    assert link.is_symlink()
    assert saved.stat().st_mode & 0o777 == 0o600
    assert type(load(saved)) is GaussianMixture


def rewrite(path, edit):
    with np.load(path) as archive:
        arrays = dict(archive)
    text = edit(arrays["fastmix"].tobytes().decode())
    np.savez(path, **arrays | {"fastmix": np.frombuffer(text.encode(), np.uint8)})


def test_newer_and_foreign_files(saved):
    rewrite(saved, lambda text: text.replace('"ShrunkenCentroids"', '"Popen"'))
    with pytest.raises(ValueError, match="damaged"):
        load(saved)
    rewrite(saved, lambda _: json.dumps({"format": FORMAT_VERSION + 1, "release": "9.0"}))
    with pytest.raises(ValueError, match=r"newer fastmix \(9.0\).*Upgrade"):
        load(saved)
    np.savez(saved, weights=np.ones(3))
    with pytest.raises(ValueError, match=r"not one that fastmix\.save wrote"):
        load(saved)
    with zipfile.ZipFile(saved, "w") as archive, archive.open("fastmix.npy", "w") as member:
        np.save(member, np.array([None]))
    with pytest.raises(ValueError, match="allow_pickle"):
        load(saved)
    for text in (b"", b"gene,value\n", pickle.dumps(1)):
        saved.write_bytes(text)
        with pytest.raises(ValueError, match=r"not an archive that fastmix\.save wrote"):
            load(saved)


def test_a_cut_off_file(saved):
    whole = saved.read_bytes()
    for size in range(2, len(whole), 97):
        saved.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="cut off or damaged"):
            load(saved)


@given(
    st.sampled_from(NAMES),
    st.lists(
        st.tuples(st.floats(0, 1, exclude_max=True), st.integers(1, 255)), min_size=1, max_size=3
    ),
)
def test_a_damaged_file_is_refused_or_reads_the_same(tmp_path_factory, name, damage):
    original, path = HERE / f"format_1/{name}.npz", tmp_path_factory.mktemp("damaged") / "m"
    data = bytearray(original.read_bytes())
    for share, bits in damage:
        data[int(share * len(data))] ^= bits
    path.write_bytes(data)
    try:
        found = contents(load(path))
    except ValueError as error:
        found = str(error)
    if isinstance(found, str):
        assert "damaged" in found or "fastmix.save wrote" in found
    else:
        assert_equal(found, contents(load(original)))
