"""Arguments with one entry for each sample: lining them up with X, and reading them."""

from typing import Any, NamedTuple

import numpy as np

from fastmix._core.exceptions import DataConversionWarning, warn
from fastmix._core.table import Table, as_floats, plain, some_of
from fastmix._core.typing import Array, Codes, Data, Floats


def _is_default(index: Any) -> bool:
    """0, 1, 2, ..., which an AnnData holds as text."""
    if index is None:
        return True
    if index.dtype.kind in "iu":
        return np.array_equal(index, np.arange(len(index)))
    return all(isinstance(name, str) and name == str(i) for i, name in enumerate(index))


def _annotated(values: Data, name: str, obs: Any) -> Any:
    """The column of an AnnData's `obs` that a string names, or those that a short list names."""
    keys = [values] if isinstance(values, str) else values
    if not isinstance(keys, (list, tuple)) or (keys is values and len(keys) == len(obs)):
        return values
    if not all(isinstance(key, str) for key in keys):
        return values
    if absent := [key for key in keys if key not in obs.columns]:
        raise ValueError(
            f"{name} names {some_of(absent)}, but X.obs has only [{some_of(obs.columns)}]. "
            f"Name its columns, or give one value for each of the {len(obs)} samples."
        )
    return obs[values if isinstance(values, str) else list(keys)]


def lined_up(values: Data, name: str, table: Table) -> Any:
    """`values` in the order of X's rows: by position, unless both sides name their samples."""
    n_samples, n_features = table.values.shape
    if table.annotations is not None:
        values = _annotated(values, name, table.annotations)
    if hasattr(values, "dask"):
        values = values.compute()
    if hasattr(values, "tocsr") or (
        hasattr(values, "__array__") and not hasattr(values, "__len__")
    ):
        values = values.toarray() if hasattr(values, "tocsr") else np.asarray(values)
    is_scalar = not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0
    if is_scalar or isinstance(values, (str, bytes, dict, set)):
        raise ValueError(f"{name} must have one entry for each sample, in order; got {values!r}.")
    if len(values) != n_samples:
        hint = " X must be samples x features: transpose it." if len(values) == n_features else ""
        raise ValueError(f"{name} has {len(values)} entries, but X has {n_samples} samples.{hint}")
    index = values.index if hasattr(values, "iloc") else getattr(values, "obs_names", None)
    if table.index is None or index is None:
        return values
    if index.equals(table.index) or _is_default(index) or _is_default(table.index):
        return values
    advice = f"Make the indexes agree, or pass {name}.to_numpy() to match by position."
    if not (index.is_unique and table.index.is_unique):
        raise ValueError(f"The indexes of X and {name} differ and repeat some names. {advice}")
    order = index.get_indexer(table.index)
    if (order < 0).any():
        absent = some_of(table.index[order < 0])
        raise ValueError(f"{name} has no entry for the sample(s) {absent} of X. {advice}")
    return values.iloc[order] if hasattr(values, "iloc") else values[order]


def _one_column(values: Any, name: str) -> Any:
    shape = getattr(values, "shape", (0,))
    if len(shape) == 1:
        return values
    if shape[1:] != (1,):
        raise ValueError(f"{name} should be a 1d array, one value a sample; got shape {shape}.")
    warn(
        f"A column-vector {name} was passed when a 1d array was expected. Pass shape (n_samples,).",
        DataConversionWarning,
    )
    if hasattr(values, "columns"):
        return values[values.columns[0]]
    return np.asarray(values)[:, 0]


def as_numbers(values: Data, name: str, table: Table) -> Floats:
    """One finite number for each sample."""
    numbers = _one_column(as_floats(lined_up(values, name, table), name), name)
    if not np.isfinite(numbers).all():
        at = int(np.isfinite(numbers).argmin())
        raise ValueError(f"{name} is {numbers[at]} at position {at}. Drop or correct that sample.")
    return np.ascontiguousarray(numbers)


def as_weights(values: Data, name: str, table: Table) -> Floats:
    weights = as_numbers(values, name, table)
    if weights.min() < 0:
        raise ValueError(f"{name} is negative at position {weights.argmin()}.")
    if not weights.any():
        raise ValueError(f"{name} is zero for every sample; at least one weight must be positive.")
    return weights


class Labels(NamedTuple):
    classes: Array
    codes: Codes  # positions in `classes`

    def reordered(self, order: Data) -> "Labels":
        return Labels(self.classes[order], np.argsort(order).astype(np.int32)[self.codes])

    def position(self, label: Any, name: str) -> int:
        classes = self.classes.tolist()
        if np.ndim(label) > 0 or label not in classes:
            raise ValueError(f"{name}={plain(label)!r} is not among the labels {some_of(classes)}.")
        return int(classes.index(label))


def _label_array(values: Any, name: str) -> Array:
    # A list goes through object dtype, or NaN beside text would become the label "nan".
    array = np.asarray(values, dtype=object if isinstance(values, (list, tuple)) else None)
    array = _one_column(array, name)
    if hasattr(values, "isna"):
        missing = np.asarray(values.isna())
    elif array.dtype == object:
        missing = np.array(
            [label is None or (label == label) is not True for label in map(plain, array)]
        )
    else:
        missing = (array != array) | np.ma.getmask(values)
    if missing.any():
        raise ValueError(
            f"{name} is missing (NaN or None) at position {missing.argmax()}. Drop that sample or "
            "give it a label."
        )
    if array.dtype == object:
        kinds = {isinstance(label, str) for label in array}
        if len(kinds) > 1:
            raise ValueError(f"{name} mixes text with other labels. Use one type.")
        if kinds == {False}:
            array = _one_column(np.array(array.tolist()), name)
    if array.dtype.kind not in "biuUSOT" and not (
        array.dtype.kind == "f" and np.isfinite(array).all() and (array == array.round()).all()
    ):
        found = "continuous values" if array.dtype.kind == "f" else f"type {array.dtype}"
        raise ValueError(
            f"Unknown label type: {name} has {found}, but must hold class labels "
            "(strings, integers, booleans or categories). Tests take measurements with "
            "outcome='numeric'."
        )
    return array


def as_labels(values: Data, name: str, table: Table) -> Labels:
    """The classes in sorted order."""
    return read_labels(_one_column(lined_up(values, name, table), name), name)


def read_labels(values: Data, name: str) -> Labels:
    is_plain = type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuU"
    array = values if is_plain else _label_array(values, name)
    try:
        classes = np.unique(array)
    except TypeError as error:
        raise ValueError(f"{name} must hold strings, integers, booleans or categories.") from error
    return Labels(classes, classes.searchsorted(array).astype(np.int32))


def as_contrast(values: Data, name: str, table: Table, reference: Any = None) -> Labels:
    """The classes in a categorical's order, or else sorted, with the reference first."""
    values = _one_column(lined_up(values, name, table), name)
    labels = read_labels(values, name)
    categories: Any = getattr(getattr(values, "dtype", None), "categories", None)
    # A polars Categorical has no order of its own; an Enum does.
    if hasattr(categories, "to_list") and hasattr(categories, "dtype"):
        place = {category: i for i, category in enumerate(categories.to_list())}
        labels = labels.reordered(np.argsort([place[label] for label in labels.classes.tolist()]))
    if reference is not None:
        first = labels.position(reference, "reference")
        labels = labels.reordered([first, *(k for k in range(len(labels.classes)) if k != first)])
    return labels
