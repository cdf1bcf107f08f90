"""Logarithms that need nothing from other samples."""

from typing import Any

import numpy as np

from fastmix._core.options import check_number
from fastmix._core.per_sample import lined_up
from fastmix._core.table import Table, as_table, in_fitted_order, non_finite_error
from fastmix._core.transformer import like
from fastmix._core.typing import Array, Data, Floats
from fastmix.preprocess._base import by_rows

_GLOG = "which has no logarithm. Use glog, which takes any value."


def _refuse(bad: Array, block: Array, rows: slice, name: str, reason: str) -> None:
    if bad.any():
        row, column = divmod(int(bad.argmax()), bad.shape[1])
        raise ValueError(
            f"{name} has {block[row, column]:g} at row {rows.start + row}, column {column}, "
            + reason
        )


def _partner(other: Data, name: str, table: Table) -> Table:
    """A second matrix with the rows and columns of the first."""
    return in_fitted_order(
        lined_up(other, name, table), table.feature_names, table.values.shape[1], name
    )


def _log_quotient(
    table: Table, below: Table, offset: float, names: tuple[str, str], n_threads: int | None
) -> Floats:
    def fill(block: Floats, rows: slice) -> None:
        divisor = below.values[rows].astype(np.float64, copy=False)
        if np.isinf(divisor).any():
            raise non_finite_error(below, allow_missing=True)
        for values, name in zip((block, divisor), names, strict=True):
            _refuse(values <= -offset, values, rows, name, _GLOG)
        if offset:
            block += offset
        block /= divisor + offset if offset else divisor
        np.log2(block, out=block)

    return by_rows(table, fill, n_threads)


def log_ratio(red: Data, green: Data = None, *, n_threads: int | None = None) -> Any:
    """log2(red / green) for two-channel data, Cy5 over Cy3; or log2 of ratios, without `green`.

    Examples
    --------
    >>> log_ratio([[8.0, 1.0]], [[2.0, 2.0]]).tolist()
    [[2.0, -1.0]]
    """
    table = as_table(red, "red")
    below = (
        Table(np.broadcast_to(1.0, table.values.shape))
        if green is None
        else _partner(green, "green", table)
    )
    return like(
        red,
        _log_quotient(table, below, 0, ("red", "green"), n_threads),
        table.feature_names,
        table.index,
    )


def log_cpm(X: Data, *, prior_count: float = 0.5, n_threads: int | None = None) -> Any:
    """log2 of ``1e6 (count + prior) / (library size + 2 prior)``, as in limma's voom."""
    table, prior = as_table(X), check_number("prior_count", prior_count)

    def fill(block: Floats, rows: slice) -> None:
        _refuse(block < 0, block, rows, "X", "which is not a count.")
        sizes = block.sum(axis=1, keepdims=True)
        sizes = np.nansum(block, axis=1, keepdims=True) if np.isnan(sizes).any() else sizes
        if not sizes.all():
            raise ValueError(
                f"Row {rows.start + sizes.argmin()} of X has no counts. Drop that sample."
            )
        if prior == 0:
            _refuse(block == 0, block, rows, "X", _GLOG)
        block += prior
        block *= 1e6 / (sizes + 2 * prior)
        np.log2(block, out=block)

    return like(X, by_rows(table, fill, n_threads), table.feature_names, table.index)


def m_values(
    X: Data,
    unmethylated: Data = None,
    *,
    offset: float = 1.0,
    margin: float = 1e-6,
    n_threads: int | None = None,
) -> Any:
    """Methylation M-values, from beta values or from the two intensities.

    Beta values give ``log2(beta / (1 - beta))``, after moving them `margin` away from 0 and 1.
    With `unmethylated`, X is the methylated intensity, and `offset` is added to each.
    """
    table, margin = as_table(X), check_number("margin", margin, 1e-15, 0.25)

    def fill(block: Floats, rows: slice) -> None:
        _refuse((block < 0) | (block > 1), block, rows, "X", "but beta values lie from 0 to 1.")
        block.clip(margin, 1 - margin, out=block)
        block /= 1 - block
        np.log2(block, out=block)

    if unmethylated is None:
        values = by_rows(table, fill, n_threads)
    else:
        below = _partner(unmethylated, "unmethylated", table)
        values = _log_quotient(
            table, below, check_number("offset", offset), ("X", "unmethylated"), n_threads
        )
    return like(X, values, table.feature_names, table.index)
