"""Linear functions of the features, applied in one pass over X."""

from typing import NamedTuple

import numpy as np

from fastmix._core.table import Table, non_finite_error
from fastmix._core.threads import cut, map_tasks, thread_count
from fastmix._core.typing import Floats
from fastmix._kernels.centroids import linear_scores
from fastmix._kernels.matrix import Matrix


class LinearRule(NamedTuple):
    """scores = (X - centre) @ coefficients.T + intercepts"""

    centre: Floats
    coefficients: Floats
    intercepts: Floats

    def scores(self, table: Table, n_threads: int | None) -> Floats:
        values = table.values
        scores = np.empty((len(values), len(self.intercepts)))

        def run(rows: slice) -> bool:
            return linear_scores(Matrix(values[rows]), *self, scores[rows])

        n_workers = thread_count(n_threads, values.size * (8 + len(self.intercepts)))
        if n_workers == 1:
            finite = linear_scores(Matrix(values), *self, scores)
        else:
            parts = cut(len(values), 10**7 // values.shape[1], n_workers, multiple=4)
            finite = all(map_tasks(run, parts, n_workers))
        if not finite:
            raise non_finite_error(table)
        return scores
