"""Checks on the arrays that go into a step, and on those that it writes to."""

from itertools import combinations, starmap
from typing import Any

import numpy as np

from fastmix._core.table import as_floats
from fastmix._core.typing import Array, Data, Floats

_FLOAT = np.dtype(np.float64)


def given(name: str, value: Data, shape: tuple[int, ...] | int) -> Floats:
    """C-ordered float64, of this shape or this number of axes. Copied only if it is not."""
    if not (type(value) is np.ndarray and value.dtype is _FLOAT and value.flags.carray):
        value = np.require(as_floats(value, name), requirements="A")
    if value.shape != shape and not (value.ndim == shape and value.size):
        wanted = f"shape {shape}" if isinstance(shape, tuple) else f"{shape} axes, none empty"
        raise ValueError(f"{name} must have {wanted}; got shape {value.shape}.")
    return value


def written(out: Any, shape: tuple[int, ...], X: Array, dtype: Any = _FLOAT) -> Array:
    """`out` once checked, or a new array."""
    if out is None:
        return np.empty(shape, dtype)
    is_array = isinstance(out, np.ndarray)
    if not (is_array and out.shape == shape and out.dtype == dtype and out.flags.carray):
        found = (
            f"{out.dtype} of shape {out.shape}"
            if is_array
            else f"a {type(out).__name__} that is no array"
        )
        raise ValueError(
            f"out needs a writable C-ordered {np.dtype(dtype)} array of shape {shape}; got {found}."
        )
    if np.may_share_memory(out, X):
        raise ValueError("out overlaps X, which is never modified. Give it its own memory.")
    return out


def all_written(out: Any, shapes: list[tuple[int, ...]], X: Array) -> tuple[Floats, ...]:
    """An earlier step's result may be passed whole."""
    if out is None:
        return tuple(map(np.empty, shapes))
    if not isinstance(out, (tuple, list)) or len(out) < len(shapes):
        raise ValueError(f"out must be a tuple of {len(shapes)} arrays, of shapes {shapes}.")
    arrays = tuple([written(array, shape, X) for array, shape in zip(out, shapes, strict=False)])
    if any(starmap(np.may_share_memory, combinations(arrays, 2))):
        raise ValueError("out has the same array twice, or two that overlap.")
    return arrays


def refuse_non_finite(**arrays: Floats) -> None:
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ValueError(f"{name} has NaN or infinity.")


def refuse_unless_shares(name: str, shares: Floats) -> None:
    if not (shares.min() >= 0 and abs(shares.sum() - 1) <= 1e-6):
        raise ValueError(f"{name} must be non-negative and sum to 1; got {shares}.")
