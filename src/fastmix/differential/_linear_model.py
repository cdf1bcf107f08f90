"""A linear model for each feature, of which the last columns are tested."""

from typing import NamedTuple

import numpy as np

from fastmix._core.exceptions import NonFiniteError
from fastmix._core.moments import Groups
from fastmix._core.typing import Array, Floats
from fastmix._kernels import linear_model as kernel
from fastmix._kernels.matrix import Matrix

_ALIASED = 1e-8  # of a column's norm
_ROUNDING = 1e-28  # of a feature's squared range, for each sample


class LinearFit(NamedTuple):
    estimate: Floats  # of the last column's coefficient
    tested_root: Floats  # the root of the tested mean square
    deviation: Floats  # the residual standard deviation
    unscaled_error: Floats
    df: Floats
    estimable: Array
    varies: Array


class LinearModel:
    """`blocks` each get an intercept; None means no intercept at all."""

    def __init__(self, nuisance: Floats, tested: Floats, blocks: Groups | None) -> None:
        n_samples, self.n_tested = tested.shape
        self._blocks = blocks or Groups(np.arange(n_samples), np.zeros(1, np.intp))
        columns = np.hstack([nuisance, tested])[self._blocks.members]
        if blocks is not None:
            firsts, sizes = blocks.bounds[:-1], blocks.sizes
            # Taking one member off first keeps a column that is constant in a block exactly zero.
            columns -= columns[firsts].repeat(sizes, axis=0)
            columns -= (np.add.reduceat(columns, firsts) / sizes[:, None]).repeat(sizes, axis=0)
        basis = np.empty((0, n_samples))
        for position, column in enumerate(columns.T, start=-nuisance.shape[1]):
            size = np.abs(column).max() or 1.0
            left = column / size
            for _ in range(2):  # once is not enough for orthogonality
                left -= np.einsum("k,kn->n", np.einsum("kn,n->k", basis, left), basis)
            norm = np.sqrt(np.sum(left**2))
            if norm > _ALIASED * np.sqrt(n_samples):
                basis, self._last_norm = np.vstack([basis, left / norm]), norm * size
            elif position >= 0:
                raise ValueError(
                    "y is constant, or is determined by the covariates or pairs, so its effect "
                    "cannot be estimated. Drop the covariate that repeats it."
                )
        self._basis = np.ascontiguousarray(basis.T)
        self.residual_df = n_samples - (len(self._blocks.bounds) - 1) - len(basis)

    def fit(self, block: Array) -> LinearFit:
        out = np.empty((kernel.N_OUTPUTS, block.shape[1]))
        if kernel.fit_features(Matrix(block), *self._blocks, self._basis, self.n_tested, out):
            raise NonFiniteError
        unit, df = out[kernel.UNIT], out[kernel.RESIDUAL_DF]
        # What rounding leaves of an exact fit is zero.
        squares = out[kernel.TESTED_SQUARES : kernel.TOTAL_SQUARES + 1]
        squares[squares < _ROUNDING * len(block)] = 0
        tested, residual, _ = squares
        return LinearFit(
            out[kernel.ESTIMATE] * unit / self._last_norm,
            np.sqrt(tested / self.n_tested) * unit,
            np.sqrt(residual / df) * unit,
            out[kernel.UNSCALED_ERROR] / self._last_norm,
            df,
            out[kernel.TESTED_RANK] == self.n_tested,
            tested + residual > 0,
        )
