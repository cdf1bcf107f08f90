"""X as the kernels read it: a 2-D array of real numbers, with its names kept beside it."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from fastmix._core.typing import Array, Data

_READABLE = frozenset(np.dtype(code) for code in "dfbBhHiIlLqQ?")
_SHOWN_NAMES = 5


class Table(NamedTuple):
    values: Array  # never written to
    feature_names: Array | None = None
    index: Any = None  # a pandas index


def as_table(X: Data, name: str = "X") -> Table:
    """Copies only what the kernels cannot read in place."""
    names = index = None
    if type(X) is not np.ndarray:
        if hasattr(X, "collect"):
            raise TypeError(f"{name} is lazy. Pass {name}.collect().")
        if hasattr(X, "columns"):
            index = getattr(X, "index", None)
            names = _column_names(X)
            X = _frame_values(X, name)
        elif hasattr(X, "tocsr"):
            raise TypeError(f"{name} is sparse. Pass {name}.toarray().")
        elif np.ma.is_masked(X):
            X = X.astype(np.float64).filled(np.nan)
        X = _as_array(X, name)
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be 2-D, samples x features; got shape {X.shape}. Reshape your data with "
            f"{name}.reshape(-1, 1) for one feature, or {name}.reshape(1, -1) for one sample."
        )
    if X.size == 0:
        empty = "sample" if len(X) == 0 else "feature"
        raise ValueError(
            f"{name} has 0 {empty}(s) (shape={X.shape}) while a minimum of 1 is required."
        )
    if X.dtype not in _READABLE or not X.flags.aligned:
        X = as_floats(X, name, copy=True)
    return Table(X, names, index)


def _column_names(frame: Any) -> Array:
    is_pandas = hasattr(frame, "iloc")
    return frame.columns.to_numpy(object) if is_pandas else np.fromiter(frame.columns, object)


def _as_array(values: Data, name: str) -> Array:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular; its rows differ in length.") from error


def as_floats(values: Data, name: str, copy: bool = False) -> Array:
    """A C-ordered float64 array, with NaN for None. Text, dates and complex numbers are refused."""
    if type(values) is not np.ndarray:
        if np.ma.is_masked(values):
            values = values.astype(np.float64).filled(np.nan)
        elif hasattr(values, "isna") and _as_array(values, name).dtype == object:
            values = values.to_numpy(object, na_value=None)
        values = _as_array(values, name)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    is_object = values.dtype == object
    if values.dtype.kind not in "biufO" or (is_object and str in set(map(type, values.flat))):
        kind = "text" if values.dtype.kind in "OUST" else f"values of type {values.dtype}"
        raise ValueError(f"{name} must hold numbers, but has {kind}. Convert or drop it.")
    try:
        return np.array(values, dtype=np.float64, order="C", copy=copy or None)
    except TypeError as error:
        raise TypeError(f"{name} must hold numbers: {error}") from error


def _frame_values(frame: Any, name: str) -> Array:
    is_pandas = hasattr(frame, "iloc")
    dtypes = set(frame.dtypes)
    if all(_is_plain_number(dtype, is_pandas) for dtype in dtypes):
        values: Array = frame.to_numpy()
        if values.dtype != object:
            return values
    columns = (column for _, column in frame.items()) if is_pandas else frame.iter_columns()
    return np.array([_column_values(column, name) for column in columns]).T


def _is_plain_number(dtype: Any, is_pandas: bool) -> bool:
    if is_pandas:
        return isinstance(dtype, np.dtype) and dtype.kind in "biuf"
    return bool(dtype.is_integer() or dtype.is_float())


def _column_values(column: Any, name: str) -> Array:
    described = f"Column {column.name!r} of {name}"
    if hasattr(column.dtype, "categories"):
        raise ValueError(f"{described} must hold numbers, but is categorical. Convert or drop it.")
    return as_floats(column, described)


def some_of(names: Any) -> str:
    """The first few names, for a message."""
    shown = ", ".join(repr(plain(name)) for name in names[:_SHOWN_NAMES])
    return shown + (f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else "")


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python one, which prints without its type."""
    return value.item() if isinstance(value, np.generic) else value


def in_fitted_order(X: Data, fitted_names: Array | None, n_features: int, owner: str) -> Table:
    """The columns that a model was fitted on: by name if both sides have names."""
    if fitted_names is not None and not hasattr(X, "collect") and hasattr(X, "columns"):
        given, wanted = _column_names(X).tolist(), fitted_names.tolist()
        if given != wanted:
            positions = _positions_by_name(given, wanted, owner)
            X = X.iloc[:, positions] if hasattr(X, "iloc") else X[:, positions]
    table = as_table(X)
    if table.values.shape[1] != n_features:
        hint = " X may need transposing." if len(table.values) == n_features else ""
        raise ValueError(
            f"X has {table.values.shape[1]} features, but {owner} is expecting {n_features} "
            f"features as input.{hint}"
        )
    return table


def _positions_by_name(given: list[Any], wanted: list[Any], owner: str) -> list[int]:
    position = {name: column for column, name in enumerate(given)}
    if absent := [name for name in wanted if name not in position]:
        raise ValueError(f"X lacks the feature(s) {some_of(absent)}, which {owner} was fitted on.")
    in_given, in_fit = Counter(given), Counter(wanted)
    if repeated := [name for name, times in in_fit.items() if times > 1 or in_given[name] > 1]:
        raise ValueError(
            f"The feature name(s) {some_of(repeated)} occur more than once, so columns cannot be "
            "matched by name. Pass exactly the fitted columns, in the fitted order."
        )
    return [position[name] for name in wanted]


def require_finite(table: Table) -> None:
    """For methods whose arithmetic is NumPy's, which does not report such values."""
    values = table.values
    if values.dtype.kind == "f" and not (np.isfinite(values.max()) and np.isfinite(values.min())):
        raise non_finite_error(table)


def non_finite_error(table: Table, allow_missing: bool = False) -> ValueError:
    """Word the error, once a kernel has met a value that it cannot use."""
    values = table.values
    step = max(1, 2**20 // values.shape[1])
    for start in range(0, len(values), step):
        block = values[start : start + step]
        bad = np.isinf(block) if allow_missing else ~np.isfinite(block)
        if not bad.any():
            continue
        row, column = divmod(int(bad.argmax()), values.shape[1])
        where = f"row {start + row}, column {column}"
        if table.feature_names is not None:
            where += f" ({table.feature_names[column]!r})"
        if np.isinf(block[row, column]):
            return ValueError(
                f"X has an infinity at {where}. Was a zero logged? Replace it, or add an offset "
                "before taking logs."
            )
        return ValueError(
            f"X has NaN at {where}, and this method needs complete data. Drop such features or "
            "fill them with fastmix.preprocess.knn_impute, which is biased for values that are "
            "missing because they lie below a detection limit."
        )
    return ValueError("X has values too large or too small to square. Rescale it.")
