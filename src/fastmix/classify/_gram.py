"""Inner products of samples, and the kernels made from them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmix._core.finite import non_finite_error, require_moderate
from fastmix._core.table import Table
from fastmix._core.threads import checkpoint, cut
from fastmix._core.typing import Array, Floats, Indices
from fastmix._kernels.dual import add_weights
from fastmix._kernels.matrix import Matrix

_BLOCK_VALUES = 2**19


def column_blocks(
    values: Array, centre: Floats, columns: Indices | None = None
) -> Iterator[Floats]:
    """X - centre, a bounded number of these columns at a time."""
    n_columns = values.shape[1] if columns is None else len(columns)
    for part in cut(n_columns, max(256, _BLOCK_VALUES // len(values))):
        if columns is None:
            yield values[:, part] - centre[part]
        else:
            block = values.take(columns[part], axis=1).astype(np.float64, copy=False)
            block -= centre[columns[part]]
            yield block
        checkpoint()


def inner_products(values: Array, centre: Floats, columns: Indices | None = None) -> Floats:
    gram = np.zeros((len(values), len(values)))
    for block in column_blocks(values, centre, columns):
        gram += block @ block.T
    return gram


def weights_of(values: Array, centre: Floats, betas: Floats) -> Floats:
    """The primal weights of linear machines, shaped (machines, features)."""
    weights = np.zeros((len(betas), len(centre)))
    add_weights(Matrix(values), centre, betas, weights)
    return weights


def typical_sample(table: Table) -> Floats:
    """Near the mean. Linear and RBF machines ignore a shift, and this one keeps products small."""
    with np.errstate(invalid="ignore", over="ignore"):
        return table.values[:: max(1, len(table.values) // 16)].mean(axis=0, dtype=np.float64)


def checked_inner_products(table: Table, centre: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        gram = inner_products(table.values, centre)
    if not np.isfinite(gram.trace()):
        raise non_finite_error(table)
    if not 1e-270 < gram.trace() < 1e290:
        require_moderate(table)
    return gram


class Kernel(NamedTuple):
    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def of_products(self, products: Floats, row_norms: Floats, column_norms: Floats) -> Floats:
        """`products` is overwritten. The norms are squared."""
        if self.name == "rbf":
            products *= 2 * self.gamma
            products -= self.gamma * row_norms[:, None]
            products -= self.gamma * column_norms
            return np.exp(products.clip(-700, 0, out=products), out=products)
        if self.name == "poly":
            base = products * self.gamma + self.coef0
            products[:] = base
            with np.errstate(over="ignore"):
                for _ in range(self.degree - 1):
                    products *= base
            if not np.isfinite(products.max()):
                raise ValueError("The polynomial kernel overflows. Lower gamma or degree.")
        return products

    def between(self, rows: Floats, columns: Floats) -> Floats:
        norms = (np.einsum("ij,ij->i", points, points) for points in (rows, columns))
        return self.of_products(rows @ columns.T, *norms)

    def expansion(self, values: Array, centre: Floats, vectors: Floats, betas: Floats) -> Floats:
        """sum(beta K(x - centre, vector)) for each sample and machine, in bounded memory."""
        weights = betas @ vectors if self.name == "linear" else None
        parts = []
        for rows in cut(
            len(values), _BLOCK_VALUES // 4 // max(len(vectors), values.shape[1] // 8, 1)
        ):
            block = values[rows] - centre
            parts.append(
                self.between(block, vectors) @ betas.T if weights is None else block @ weights.T
            )
            checkpoint()
        return np.vstack(parts)
