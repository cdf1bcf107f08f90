"""Reading the arguments that several figures share."""

from typing import Any

import numpy as np

from fastmix._core.options import is_integer
from fastmix._core.per_sample import Labels, lined_up
from fastmix._core.results import frame
from fastmix._core.table import Table, as_floats, plain
from fastmix._core.typing import Array, Codes, Data, Indices

_LONGEST = 36  # characters of a name; more would leave the data no room


def wrong_type(name: str, value: Any, wanted: str) -> TypeError:
    return TypeError(f"{name} must be {wanted}; got {type(value).__name__}.")


def names_at(names: Array | None, positions: Indices) -> list[str]:
    """Features that have no names go by their positions."""
    texts = map(str, positions if names is None else names[positions])
    return [text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…" for text in texts]


def chosen_columns(chosen: Data, name: str, names: Array | None, n_features: int) -> Indices:
    """From a mask, positions or names. A name that repeats gives all its columns.

    Where features are named by numbers, such as Entrez IDs, a number is a name.
    """
    if isinstance(chosen, str) or not np.iterable(chosen):
        raise ValueError(f"{name} must be a list of names or positions, or a mask; got {chosen!r}.")
    if names is not None and hasattr(chosen, "iloc") and np.asarray(chosen).dtype == bool:
        chosen = lined_up(
            chosen, name, Table(np.empty((n_features, 0)), index=frame({}, names).index)
        )
    items = [plain(item) for item in chosen]
    if items and all(isinstance(item, bool) for item in items):
        if len(items) != n_features:
            raise ValueError(f"{name} is a mask of {len(items)}, but X has {n_features} features.")
        return np.flatnonzero(items)
    by_name: dict[Any, list[int]] = {}
    for position, known in enumerate([] if names is None else names.tolist()):
        by_name.setdefault(known, []).append(position)
    columns, are_numbers = [], any(map(is_integer, by_name))
    for item in items:
        if item in by_name:
            columns += by_name[item]
        elif is_integer(item) and 0 <= item < n_features and not are_numbers:
            columns.append(item)
        else:
            raise ValueError(
                f"{name} has {item!r}, which is not a feature's name"
                + ("." if are_numbers else f", nor a position below {n_features}.")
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
