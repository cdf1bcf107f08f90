"""The file: a NumPy archive of plain arrays, and a JSON manifest that says what they make."""

import json
import os
import uuid
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from fastmix._config import __version__
from fastmix._core.estimator import Estimator
from fastmix._saving._tree import Reader, Writer

FORMAT_VERSION = 1
_MANIFEST = "fastmix"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to `path`, exactly as named, in a form that later releases can read.

    The file is a ``.npz`` archive without pickle. It replaces another only once it is whole.

    Examples
    --------
    >>> import tempfile
    >>> from fastmix.mixture import GaussianMixture
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(GaussianMixture().fit([[1.0], [3.0]]), f"{folder}/model.npz")
    ...     load(f"{folder}/model.npz").means_.item()
    2.0
    """
    if not isinstance(model, Estimator):
        raise TypeError(
            f"model must be one of fastmix's estimators; got {model!r:.80}. Save the steps of a "
            "pipeline one by one, and a result with to_frame()."
        )
    model._require_fit()
    writer = Writer()
    manifest = {
        "format": FORMAT_VERSION,
        "release": __version__,
        "model": writer.write(model, "model"),
    }
    arrays = {_MANIFEST: np.frombuffer(json.dumps(manifest).encode(), np.uint8), **writer.arrays}
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
    draft = target.with_name(f".{uuid.uuid4().hex}.npz")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            np.savez(file, **arrays)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _array(archive: zipfile.ZipFile, name: str) -> Any:
    """Reading to the end is what makes the archive check the member's checksum."""
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):
            raise zipfile.BadZipFile(f"{name} is longer than its header says")
    return array


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote. Nothing in the file is run as code."""
    path = Path(path)
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not an archive that fastmix.save wrote.")
        try:
            with zipfile.ZipFile(file) as archive:
                is_ours = f"{_MANIFEST}.npy" in archive.namelist()
                manifest = json.loads(_array(archive, _MANIFEST).tobytes()) if is_ours else None
                if manifest is not None and manifest["format"] <= FORMAT_VERSION:
                    model = Reader(lambda name: _array(archive, name)).read(manifest["model"])
                    model._require_fit()
                    return model
        except ImportError:
            raise
        except Exception as error:
            raise ValueError(
                f"{path} is cut off or damaged ({error!r:.200}). Use a copy."
            ) from error
    if manifest is None:
        raise ValueError(f"{path} is an archive, but not one that fastmix.save wrote.")
    raise ValueError(
        f"{path} has format {manifest['format']}, from a newer fastmix "
        f"({manifest.get('release')}); this one reads up to {FORMAT_VERSION}. Upgrade fastmix."
    )
