"""Refusals of values that a method cannot use, worded with their place in X."""

from functools import partial
from typing import Any

import numpy as np

from fastmix._core.exceptions import NonFiniteError
from fastmix._core.store import FEATURES, Store
from fastmix._core.table import Table
from fastmix._core.typing import Array

_RESCALE = "X has values too large or too small to square. Rescale it."


def require_finite(table: Table) -> None:
    """For methods whose arithmetic is NumPy's, which does not report such values."""
    values = table.values
    if values.dtype.kind == "f" and not (np.isfinite(values.max()) and np.isfinite(values.min())):
        raise non_finite_error(table)


def require_squarable(spread: Any) -> None:
    """For methods that square these ranges or deviations, or divide by them. Zero is a constant."""
    if np.count_nonzero((spread > 1e150) | ((spread > 0) & (spread < 1e-140))):
        raise NonFiniteError(_RESCALE)


def require_moderate(table: Table) -> None:
    """`require_finite`, for a fit that will also square X."""
    with np.errstate(invalid="ignore", over="ignore"):
        spread = np.float64(table.values.max()) - np.float64(table.values.min())
    if not np.isfinite(spread):
        raise non_finite_error(table)
    require_squarable(spread)


def _first_bad(allow_missing: bool, values: Array) -> tuple[int, int, float] | None:
    step = max(1, 2**20 // values.shape[1])
    for start in range(0, len(values), step):
        block = values[start : start + step]
        bad = np.isinf(block) if allow_missing else ~np.isfinite(block)
        if bad.any():
            row, column = divmod(int(bad.argmax()), values.shape[1])
            return start + row, column, float(block[row, column])
    return None


def _first_bad_in_store(allow_missing: bool, store: Store) -> tuple[int, int, float] | None:
    by_features, found = store.axis == FEATURES, []
    for part, bad in store.map(store.axis, partial(_first_bad, allow_missing)):
        if bad is not None:
            row, column, value = bad
            found.append(
                (row, part.start + column, value)
                if by_features
                else (part.start + row, column, value)
            )
    return min(found, default=None)


def non_finite_error(table: Table, allow_missing: bool = False) -> NonFiniteError:
    """Word the error, once a kernel has met a value that it cannot use."""
    search: Any = _first_bad_in_store if isinstance(table.values, Store) else _first_bad
    if (bad := search(allow_missing, table.values)) is None:
        return NonFiniteError(_RESCALE)
    row, column, value = bad
    where = f"row {row}, column {column}"
    if table.feature_names is not None:
        where += f" ({table.feature_names[column]!r})"
    if np.isinf(value):
        return NonFiniteError(
            f"X has an infinity at {where}. Was a zero logged? Replace it, or add an offset "
            "before taking logs."
        )
    return NonFiniteError(
        f"X has NaN at {where}, and this method needs complete data. Drop such features or "
        "fill them with fastmix.preprocess.knn_impute, which is biased for values that are "
        "missing because they lie below a detection limit."
    )
