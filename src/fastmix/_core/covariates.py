"""Covariates as a matrix of numbers, with categories turned into indicators."""

from typing import Any, NamedTuple

import numpy as np

from fastmix._core.per_sample import as_contrast, as_numbers, lined_up
from fastmix._core.table import Table
from fastmix._core.typing import Data, Floats


class Covariates(NamedTuple):
    values: Floats  # (n_samples, n_columns)
    names: list[str]


def _named_columns(covariates: Data, name: str, table: Table) -> list[tuple[Any, Any]]:
    if isinstance(covariates, dict):
        return list(covariates.items())
    covariates = lined_up(covariates, name, table)
    if hasattr(covariates, "iter_columns"):
        return [(column.name, column) for column in covariates.iter_columns()]
    if hasattr(covariates, "columns"):
        return list(covariates.items())
    if hasattr(covariates, "name"):
        return [(covariates.name or 0, covariates)]
    array = np.asarray(covariates, dtype=object if isinstance(covariates, (list, tuple)) else None)
    if array.ndim > 2:
        raise ValueError(f"{name} must be samples x covariates; got shape {array.shape}.")
    return list(enumerate(array.reshape(len(array), -1).T))


def _is_categorical(column: Any) -> bool:
    if hasattr(getattr(column, "dtype", None), "categories"):
        return True
    array = np.asarray(column)
    if array.dtype == object:
        return any(isinstance(value, (str, bool)) for value in array)
    return array.dtype.kind in "bUST"


def as_covariates(covariates: Data, table: Table, name: str = "covariates") -> Covariates:
    """Text, booleans and categoricals get an indicator for each level but the first."""
    columns: list[Floats] = []
    names: list[str] = []
    for key, column in [] if covariates is None else _named_columns(covariates, name, table):
        described = f"{name}[{key!r}]"
        if not _is_categorical(column):
            columns.append(as_numbers(column, described, table))
            names.append(str(key))
            continue
        labels = as_contrast(column, described, table)
        for code, level in enumerate(labels.classes.tolist()[1:], start=1):
            columns.append((labels.codes == code).astype(np.float64))
            names.append(f"{key}[{level}]")
    return Covariates(np.array(columns).reshape(len(columns), len(table.values)).T, names)
