"""Logarithms that need nothing from other samples."""

import math
from typing import Any

import numpy as np

from fastmix._core.options import check_number
from fastmix._core.per_sample import lined_up
from fastmix._core.table import Table, as_table, in_fitted_order
from fastmix._core.transformer import like
from fastmix._core.typing import Data, Floats
from fastmix.preprocess._base import Domain, by_rows

_GLOG = "which has no logarithm. Use glog, which takes any value."


def _above(bound: float, name: str) -> Domain:
    return Domain(math.nextafter(bound, math.inf), name=name, reason=_GLOG)


def _partner(other: Data, name: str, table: Table) -> Table:
    """A second matrix with the rows and columns of the first."""
    return in_fitted_order(
        lined_up(other, name, table), table.feature_names, table.values.shape[1], name
    )


def _log_quotient(
    table: Table, below: Table, offset: float, names: tuple[str, str], n_threads: int | None
) -> Floats:
    def fill(block: Floats, rows: slice) -> None:
        divisor = np.empty(block.shape)
        _above(-offset, names[1]).read(below, rows, divisor)
        if offset:
            block += offset
            divisor += offset
        block /= divisor
        np.log2(block, out=block)

    return by_rows(table, fill, n_threads, domain=_above(-offset, names[0]), underflow="raise")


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
        sizes = block.sum(axis=1, keepdims=True)
        sizes = np.nansum(block, axis=1, keepdims=True) if np.isnan(sizes).any() else sizes
        if not sizes.all():
            raise ValueError(
                f"Row {rows.start + sizes.argmin()} of X has no counts. Drop that sample."
            )
        block += prior
        block *= 1e6 / (sizes + 2 * prior)
        np.log2(block, out=block)

    counts = Domain(0, reason="which is not a count.") if prior else _above(0, "X")
    values = by_rows(table, fill, n_threads, domain=counts, underflow="raise")
    return like(X, values, table.feature_names, table.index)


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
        block.clip(margin, 1 - margin, out=block)
        block /= 1 - block
        np.log2(block, out=block)

    if unmethylated is None:
        values = by_rows(
            table, fill, n_threads, domain=Domain(0, 1, reason="but beta values lie from 0 to 1.")
        )
    else:
        below = _partner(unmethylated, "unmethylated", table)
        values = _log_quotient(
            table, below, check_number("offset", offset), ("X", "unmethylated"), n_threads
        )
    return like(X, values, table.feature_names, table.index)
