"""The public studies, with their authors' values and labels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastmix._core.options import check_choice
from fastmix._core.typing import Array
from fastmix.datasets._files import read
from fastmix.datasets._study import Study, numbered

Fields = dict[str, Any]


def _text(values: Any) -> Array:
    return np.array([str(value) for value in np.asarray(values).tolist()])


def _expression(matrix: Any) -> Fields:
    """From a samples x genes frame or labelled array; an axis without names is numbered."""
    axes = matrix.axes if hasattr(matrix, "iloc") else [matrix.coords.get(d) for d in matrix.dims]
    sample_names, feature_names = (
        numbered(prefix, size) if names is None else _text(names)
        for names, size, prefix in zip(axes, matrix.shape, ("sample", "gene"), strict=True)
    )
    X = np.ascontiguousarray(matrix, np.float64)
    return {"X": X, "sample_names": sample_names, "feature_names": feature_names}


def _survival(time: Any, event: Any) -> Fields:
    return {"time": np.array(time, np.float64), "event": np.array(event, np.float64) == 1}


def _srbct() -> Fields:
    data = read("khan2001.rda")["khan2001"]
    return _expression(data["x"]) | {
        "y": _text(data["y"]),
        "feature_descriptions": _text(data["descr"]),
        "train": np.arange(63),
        "test": np.arange(63, 88),
    }


def _colon() -> Fields:
    data = read("alon.RData")["alon"]
    y = np.where(_text(data["y"]) == "t", "tumour", "normal")
    return _expression(data["x"]) | {"y": y, "is_log": False}


def _leukemia() -> Fields:
    data = read("golub.RData")
    parts = data["golub_train"], data["golub_test"]
    return {
        "X": np.vstack([part["x"] for part in parts], dtype=np.float64),
        "y": np.concatenate([_text(part["y"]) for part in parts]),
        "feature_names": _expression(parts[0]["x"])["feature_names"],
        "sample_names": numbered("sample", 72),
        "train": np.arange(38),
        "test": np.arange(38, 72),
        "is_log": False,
    }


def _brca() -> Fields:
    fields = _expression(read("Hedenfalk.rda")["Hedenfalk"].T)
    y = fields["sample_names"]  # the file names each sample by its class
    return fields | {"y": y, "sample_names": numbered("sample", len(y)), "is_log": False}


def _breast() -> Fields:
    data = read("vdv.rda")["vdv"]
    outcome = _survival(data["Time"], data["Censoring"])
    return _expression(data.iloc[:, 2:]) | outcome | {"y": outcome["event"].astype(np.int64)}


def _lung() -> Fields:
    matrix = read("beer.exprs.rda")["beer.exprs"].T
    outcome = read("beer.survival.rda")["beer.survival"].loc[matrix.index]
    return _expression(matrix) | _survival(outcome["os"], outcome["status"])


def _nki70() -> Fields:
    data = read("nki70.RData")["nki70"]
    fields = _expression(data.iloc[:, 7:]) | _survival(data["time"], data["event"])
    clinical = data.iloc[:, 2:7].set_axis(fields["sample_names"]).rename(columns=str)
    return fields | {"clinical": clinical.astype({"Age": np.int64})}


_STUDIES: dict[str, tuple[Callable[[], Fields], str]] = {
    "srbct": (_srbct, "Khan et al. 2001, from the R package sda"),
    "colon": (_colon, "Alon et al. 1999, from the R package datamicroarray"),
    "leukemia": (_leukemia, "Golub et al. 1999, from the R package datamicroarray"),
    "brca": (_brca, "Hedenfalk et al. 2001, from the R package Equalden.HD"),
    "breast": (_breast, "van 't Veer et al. 2002, from the R package randomForestSRC"),
    "lung": (_lung, "Beer et al. 2002, from the R package pensim"),
    "nki70": (_nki70, "van de Vijver et al. 2002, from the R package penalized"),
}
NAMES = tuple(_STUDIES)


def load(name: str) -> Study:
    """A public study, as samples x genes, with its values unchanged.

    Its file is checked against a checksum. It is read from the folder that the environment variable
    ``FASTMIX_DATA`` names, or else from the user's cache, and is downloaded there if absent.

    Parameters
    ----------
    name : {"srbct", "colon", "leukemia", "brca", "breast", "lung", "nki70"}
    """
    reader, source = _STUDIES[check_choice("name", name, NAMES)]
    return Study(name=name, source=source, **reader())
