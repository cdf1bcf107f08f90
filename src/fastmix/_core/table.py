"""X as the kernels read it: a 2-D array of real numbers, with its names kept beside it."""

from collections import Counter
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastmix._core.store import BLOCK_BYTES, READABLE, Store
from fastmix._core.typing import Array, Data

_SHOWN_NAMES = 5


class Table(NamedTuple):
    values: Any  # an array, never written to; or a Store, where one was asked for
    feature_names: Array | None = None
    index: Any = None  # a pandas index
    annotations: Any = None  # an AnnData's `obs`


def as_table(X: Data, name: str = "X", in_blocks: bool = False) -> Table:
    """Copies only what the kernels cannot read in place. `in_blocks` accepts a Store instead."""
    names = index = annotations = None
    if type(X) is not np.ndarray:
        if isinstance(X, Table):
            return X
        if hasattr(X, "obs_names"):
            names, index, annotations = X.var_names.to_numpy(object), X.obs_names, X.obs
            X = _matrix_of(X, name)
        if _is_arrow(X):
            X = X.to_pandas()
        if hasattr(X, "collect") or (hasattr(X, "columns") and hasattr(X, "dask")):
            raise TypeError(f"{name} is a lazy frame. Collect it, or pass it as a Dask array.")
        if hasattr(X, "columns"):
            index = getattr(X, "index", None)
            names = column_names(X)
            X = _frame_values(X, name)
        elif is_stored(X):
            return Table(_opened(X, name, in_blocks), names, index, annotations)
        elif np.ma.is_masked(X):
            X = X.astype(np.float64).filled(np.nan)
        X = _as_array(X, name)
    if X.ndim != 2 or X.size == 0:
        _refuse_shape(X.shape, name)
    if X.dtype not in READABLE or not X.flags.aligned:
        stays_in_blocks = in_blocks and X.dtype.kind in "iuf"
        X = _opened(X, name, True) if stays_in_blocks else as_floats(X, name, copy=True)
    return Table(X, names, index, annotations)


def _refuse_shape(shape: tuple[int, ...], name: str) -> NoReturn:
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be 2-D, samples x features; got shape {shape}. Reshape your data with "
            f"{name}.reshape(-1, 1) for one feature, or {name}.reshape(1, -1) for one sample."
        )
    empty = "sample" if shape[0] == 0 else "feature"
    raise ValueError(f"{name} has 0 {empty}(s) (shape={shape}) while a minimum of 1 is required.")


def _matrix_of(annotated: Any, name: str) -> Any:
    matrix = annotated.X
    if matrix is None:
        raise ValueError(f"{name}.X is empty. Pass a layer, as {name}.to_df(layer=...).")
    return matrix.to_memory() if hasattr(matrix, "to_memory") else matrix  # backed and sparse


def _is_arrow(X: Any) -> bool:
    return hasattr(type(X), "column_names")


def is_stored(X: Any) -> bool:
    """Sparse, HDF5, Zarr or Dask. xarray has chunks too, but slices by other rules."""
    return hasattr(X, "tocsr") or (hasattr(X, "chunks") and not hasattr(X, "coords"))


def _opened(source: Any, name: str, in_blocks: bool) -> Any:
    if np.isnan(source.shape).any():
        raise ValueError(f"{name} has unknown chunk sizes. Call {name}.compute_chunk_sizes().")
    if len(source.shape) != 2 or 0 in source.shape:
        _refuse_shape(source.shape, name)
    if source.dtype.kind not in "biuf":
        as_floats(np.empty(0, source.dtype if source.dtype != object else str), name)
    if in_blocks and hasattr(source, "dask"):
        from fastmix._core.dask_store import DaskStore, active_client

        if client := active_client():
            return DaskStore(source, client)
    store = Store(source)
    return store if in_blocks and store.size * 8 > BLOCK_BYTES else store.whole()


def _column_names_of(X: Any) -> Array | None:
    if hasattr(X, "obs_names"):
        return X.var_names.to_numpy(object)
    is_frame = not hasattr(X, "collect") and hasattr(X, "columns")
    return column_names(X) if is_frame else None


def column_names(frame: Any) -> Array:
    """A missing name, as of an unmapped probe, becomes None, which equals itself."""
    columns = frame.columns
    if not hasattr(frame, "iloc"):
        return np.fromiter(columns, object)
    if columns.nlevels == 1 and columns.hasnans:
        return columns.to_numpy(object, na_value=None)
    return np.asarray(columns, object)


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
    copies = copy or not values.flags.aligned
    try:
        return np.array(values, dtype=np.float64, order="C", copy=copies or None)
    except TypeError as error:
        raise TypeError(f"{name} must hold numbers: {error}") from error


def _frame_values(frame: Any, name: str) -> Array:
    is_pandas = hasattr(frame, "iloc")
    dtypes = frame.dtypes.tolist() if is_pandas else frame.dtypes
    if dtypes[1:] == dtypes[:-1]:  # the usual case, which compares at once by identity
        dtypes = dtypes[:1]
    one_of_each = dict(zip(map(type, dtypes), dtypes, strict=True)).values()
    if all(_is_plain_number(dtype, is_pandas) for dtype in one_of_each):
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
    categories = getattr(column.dtype, "categories", None)
    if (
        categories is not None
        and getattr(getattr(categories, "dtype", None), "kind", "O") not in "iuf"
    ):
        raise ValueError(f"{described} must hold numbers, but is categorical. Convert or drop it.")
    return as_floats(column, described)


def some_of(names: Any) -> str:
    """The first few names, for a message."""
    shown = ", ".join(repr(plain(name)) for name in names[:_SHOWN_NAMES])
    return shown + (f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else "")


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python one, which prints without its type."""
    return value.item() if isinstance(value, np.generic) else value


def in_fitted_order(
    X: Data, fitted_names: Array | None, n_features: int, owner: str, in_blocks: bool = False
) -> Table:
    """The columns that a model was fitted on: by name if both sides have names."""
    if fitted_names is not None and type(X) is not np.ndarray:
        X = X.to_pandas() if _is_arrow(X) else X
        names, wanted = _column_names_of(X), fitted_names.tolist()
        if names is not None and (given := names.tolist()) != wanted:
            positions = _positions_by_name(given, wanted, owner)
            X = X.to_memory() if hasattr(X, "obs_names") and X.isbacked and X.is_view else X
            X = X.iloc[:, positions] if hasattr(X, "iloc") else X[:, positions]
    table = as_table(X, "X", in_blocks)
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
