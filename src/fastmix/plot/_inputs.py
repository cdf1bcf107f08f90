"""Reading the arguments that several figures share."""

from typing import Any

import numpy as np

from fastmix._core.options import is_integer
from fastmix._core.per_sample import Labels
from fastmix._core.table import as_floats, plain
from fastmix._core.typing import Array, Codes, Data, Indices


def wrong_type(name: str, value: Any, wanted: str) -> TypeError:
    return TypeError(f"{name} must be {wanted}; got {type(value).__name__}.")


def names_at(names: Array | None, positions: Indices) -> list[str]:
    """Features that have no names go by their positions."""
    return [str(name) for name in (positions if names is None else names[positions])]


def chosen_columns(chosen: Data, name: str, names: Array | None, n_features: int) -> Indices:
    """From a mask, positions or names. A name that repeats gives all its columns."""
    if isinstance(chosen, str) or not np.iterable(chosen):
        raise ValueError(f"{name} must be a list of names or positions, or a mask; got {chosen!r}.")
    items = [plain(item) for item in chosen]
    if items and all(isinstance(item, bool) for item in items):
        if len(items) != n_features:
            raise ValueError(f"{name} is a mask of {len(items)}, but X has {n_features} features.")
        return np.flatnonzero(items)
    by_name: dict[Any, list[int]] = {}
    for position, known in enumerate([] if names is None else names.tolist()):
        by_name.setdefault(known, []).append(position)
    columns = []
    for item in items:
        if is_integer(item) and 0 <= item < n_features:
            columns.append(item)
        elif not is_integer(item) and item in by_name:
            columns += by_name[item]
        else:
            raise ValueError(
                f"{name} has {item!r}, which is neither a feature's name nor a position below "
                f"{n_features}."
            )
    return np.array(columns, np.intp)


def as_shares(values: Data, name: str) -> Array:
    shares = np.unique(as_floats(values, name))
    if not (len(shares) and ((shares > 0) & (shares < 1)).all()):
        raise ValueError(f"{name} must be numbers between 0 and 1; got {values!r}.")
    return shares


def numbered(noun: str, codes: Array, count: int) -> Labels:
    return Labels(np.array([f"{noun} {k}".strip() for k in range(count)]), codes.astype(np.int32))


def runs(codes: Codes) -> tuple[Indices, Indices]:
    """The start and the length of each stretch of equal codes."""
    starts = np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))
    return starts, np.diff(starts, append=len(codes))
