"""Covariates as a matrix of numbers, with categories turned into indicators."""

from typing import Any, NamedTuple

import numpy as np

from fastmix._core.per_sample import as_contrast, as_labels, as_numbers, lined_up
from fastmix._core.table import Table, as_table, is_stored, some_of
from fastmix._core.typing import Array, Data, Floats


class Term(NamedTuple):
    """One covariate. `levels` is None for a number; otherwise the first is the reference."""

    key: Any
    levels: Array | None

    @property
    def names(self) -> list[str]:
        if self.levels is None:
            return [str(self.key)]
        return [f"{self.key}[{level}]" for level in self.levels.tolist()[1:]]

    def indicators(self, codes: Array) -> Floats:
        """Shaped (columns, samples), from positions in `levels`."""
        return (codes == np.arange(1, len(self.names) + 1)[:, None]).astype(np.float64)

    def encode(self, column: Any, name: str, table: Table) -> Floats:
        """Shaped (columns, samples)."""
        described = f"{name}[{self.key!r}]"
        if self.levels is None:
            return as_numbers(column, described, table)[None]
        classes, codes = as_labels(column, described, table)
        known = self.levels.tolist()
        if unseen := [level for level in classes.tolist() if level not in known]:
            raise ValueError(
                f"{described} has the level(s) {some_of(unseen)}, which the fit never saw."
            )
        places = np.array([known.index(level) for level in classes.tolist()])
        return self.indicators(places[codes])


class Covariates(NamedTuple):
    terms: list[Term]
    blocks: list[Floats]  # for each term, (its columns, samples)
    n_samples: int

    @property
    def values(self) -> Floats:
        """Shaped (samples, columns)."""
        return np.vstack([np.empty((0, self.n_samples)), *self.blocks]).T

    @property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in term.names]

    def subset(self, positions: list[int]) -> "Covariates":
        return Covariates(
            [self.terms[i] for i in positions], [self.blocks[i] for i in positions], self.n_samples
        )


def named_columns(covariates: Data, name: str, table: Table) -> list[tuple[Any, Any]]:
    if isinstance(covariates, dict) and not hasattr(covariates, "tocsr"):
        return list(covariates.items())
    if is_stored(covariates):
        covariates = as_table(covariates, name).values
    covariates = lined_up(covariates, name, table)
    if hasattr(covariates, "obs_names"):
        return list(zip(covariates.var_names, as_table(covariates, name).values.T, strict=True))
    if hasattr(covariates, "iter_columns"):
        return [(column.name, column) for column in covariates.iter_columns()]
    if hasattr(covariates, "columns"):
        return list(covariates.items())
    if hasattr(covariates, "name") and np.ndim(covariates) == 1:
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
    terms, blocks = [], []
    for key, column in [] if covariates is None else named_columns(covariates, name, table):
        if _is_categorical(column):
            levels, codes = as_contrast(column, f"{name}[{key!r}]", table)
            terms.append(Term(key, levels))
            blocks.append(terms[-1].indicators(codes))
        else:
            terms.append(Term(key, None))
            blocks.append(terms[-1].encode(column, name, table))
    return Covariates(terms, blocks, len(table.values))


def rows_of(data: Data, name: str) -> Table:
    """A stand-in for X where there is none, so that other arguments can be lined up with `data`."""
    if hasattr(data, "obs_names"):
        return Table(np.empty((len(data), 0)), None, data.obs_names, data.obs)
    if is_stored(data):
        return Table(np.empty((data.shape[0], 0)))
    data = next(iter(data.values()), ()) if isinstance(data, dict) else data
    if not hasattr(data, "__len__") or getattr(data, "ndim", 1) == 0 or len(data) == 0:
        raise ValueError(f"{name} must have one entry for each sample; got {data!r:.80}.")
    return Table(np.empty((len(data), 0)), None, data.index if hasattr(data, "iloc") else None)


def encode_like(terms: list[Term], keys: list[Any], data: Data, name: str) -> Floats:
    """New samples as a fit's columns. `keys` are all those that the fit was given, in order."""
    table = rows_of(data, name)
    given = named_columns(data, name, table)
    has_names = isinstance(data, dict) or hasattr(data, "columns") or hasattr(data, "obs_names")
    is_known = {key for key, _ in given} >= set(keys)
    if not has_names or (keys == list(range(len(keys))) and not is_known):
        if len(given) != len(keys):
            raise ValueError(f"{name} has {len(given)} columns, but the fit had {len(keys)}.")
        given = list(zip(keys, (column for _, column in given), strict=True))
    columns = dict(given)
    if absent := [term.key for term in terms if term.key not in columns]:
        raise ValueError(f"{name} lacks the column(s) {some_of(absent)}.")
    blocks = [term.encode(columns[term.key], name, table) for term in terms]
    return Covariates(terms, blocks, len(table.values)).values
