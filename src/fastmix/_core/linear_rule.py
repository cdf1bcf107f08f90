"""Linear functions of the features, applied in one pass over X."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastmix._core.exceptions import NonFiniteError
from fastmix._core.finite import non_finite_error
from fastmix._core.store import FEATURES, SAMPLES, Store
from fastmix._core.table import Table
from fastmix._core.threads import cut, map_tasks, thread_count
from fastmix._core.typing import Array, Floats
from fastmix._kernels.centroids import linear_scores
from fastmix._kernels.matrix import Matrix


class LinearRule(NamedTuple):
    """scores = (X - centre) @ coefficients.T + intercepts"""

    centre: Floats
    coefficients: Floats
    intercepts: Floats

    def scores(self, table: Table, n_threads: int | None) -> Floats:
        if not isinstance(table.values, Store):
            return self._of_array(table, n_threads)
        store, scores = table.values, np.zeros((len(table.values), len(self.intercepts)))
        try:
            if store.axis == SAMPLES:
                for rows, piece in store.map(SAMPLES, partial(_of_block, n_threads, rule=self)):
                    scores[rows] = piece
                return scores
            for _, piece in store.map(FEATURES, partial(_of_block, n_threads), self._of_features):
                scores += piece
        except NonFiniteError:
            raise non_finite_error(table) from None
        return scores + self.intercepts

    def _of_features(self, part: slice) -> tuple["LinearRule"]:
        weights = self.coefficients[:, part].copy()
        return (LinearRule(self.centre[part], weights, np.zeros(len(weights))),)

    def _of_array(self, table: Table, n_threads: int | None) -> Floats:
        values, g = table.values, len(self.intercepts)
        if self.coefficients.shape != (g, values.shape[1]) or len(self.centre) != values.shape[1]:
            raise ValueError("The fitted attributes do not agree in shape. Fit the model again.")
        scores = np.empty((len(values), g))
        n_workers = thread_count(n_threads, values.size * (8 + g))
        if n_workers == 1:
            finite = linear_scores(Matrix(values), *self, scores)
        else:
            parts = cut(len(values), 10**7 // values.shape[1], n_workers, multiple=4)
            finite = all(
                map_tasks(
                    lambda rows: linear_scores(Matrix(values[rows]), *self, scores[rows]),
                    parts,
                    n_workers,
                )
            )
        if not finite:
            raise non_finite_error(table)
        return scores


def _of_block(n_threads: int | None, block: Array, rule: LinearRule) -> Floats:
    return rule.scores(Table(block), n_threads)
