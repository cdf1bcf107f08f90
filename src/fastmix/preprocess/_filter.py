"""Filters that drop uninformative genes without looking at any outcome."""

from typing import Any

import numpy as np

from fastmix._core.finite import non_finite_error
from fastmix._core.options import check_integer, check_number
from fastmix._core.table import Table
from fastmix._core.typing import Array, Data, Floats, Mask
from fastmix.preprocess._base import Transformer, by_rows, feature_moments


class GeneFilter(Transformer):
    """Clips values, and keeps the genes that then pass every test. Constant genes never pass.

    Parameters
    ----------
    floor, ceiling : float or None
    min_fold, min_range : float or None
        A gene's largest value over its smallest, and less its smallest, must exceed these.
    min_variance : float or None
    max_missing : float
        The largest share of samples that a gene may lack.
    n_top : int or None
        Of the genes that pass, keep this many of largest variance.

    Attributes
    ----------
    support_ : (n_features,) bool array
    """

    floor: float | None
    ceiling: float | None
    min_fold: float | None
    min_range: float | None
    min_variance: float | None
    max_missing: float
    n_top: int | None
    n_threads: int | None
    support_: Mask

    def __init__(
        self,
        *,
        floor: float | None = None,
        ceiling: float | None = None,
        min_fold: float | None = None,
        min_range: float | None = None,
        min_variance: float | None = None,
        max_missing: float = 1.0,
        n_top: int | None = None,
        n_threads: int | None = None,
    ) -> None:
        self._store(locals())

    def _clipped(self, table: Table) -> Floats:
        low = -np.inf if self.floor is None else check_number("floor", self.floor, -np.inf)
        high = np.inf if self.ceiling is None else check_number("ceiling", self.ceiling, low)
        clips = self.floor is not None or self.ceiling is not None
        return by_rows(
            table, lambda block, _: clips and block.clip(low, high, out=block), self.n_threads
        )

    def _learn(self, table: Table) -> dict[str, Any]:
        if self.floor is not None or self.ceiling is not None:
            table = table._replace(values=self._clipped(table))
        n, (counts,), _, (deviations,) = (
            len(table.values),
            *feature_moments(table, None, self.n_threads),
        )
        keep = (deviations > 0) & (
            (n - counts) / n <= check_number("max_missing", self.max_missing, most=1)
        )
        if self.min_variance is not None:
            keep &= deviations >= np.sqrt(check_number("min_variance", self.min_variance))
        if self.min_fold is not None or self.min_range is not None:
            low, high = (
                f.reduce(table.values, axis=0).astype(np.float64) for f in (np.fmin, np.fmax)
            )
            keep &= high - low > check_number(
                "min_range", 0 if self.min_range is None else self.min_range
            )
            if self.min_fold is not None:
                if (low <= 0).any():
                    raise ValueError(
                        "min_fold needs positive values. Set a floor, or on logs use min_range."
                    )
                keep &= high > low * check_number("min_fold", self.min_fold)
        if self.n_top is not None:
            ranked = np.argsort(-np.where(keep, deviations, -1), kind="stable")
            keep[ranked[check_integer("n_top", self.n_top) :]] = False
        if not keep.any():
            raise ValueError(f"No gene passes the filter, with n_samples={n}. Loosen it.")
        return {"support_": keep}

    def _names_out(self, names_in: Array) -> Array:
        return names_in[self.support_]

    def _apply(self, table: Table) -> Floats:
        if self.support_.all():
            return self._clipped(table)
        if np.isinf(table.values).any():
            raise non_finite_error(table, allow_missing=True)
        return self._clipped(Table(table.values.compress(self.support_, axis=1)))


def filter_genes(X: Data, **options: Any) -> Any:
    """X, clipped, with only the genes that pass. The options are those of `GeneFilter`.

    Examples
    --------
    >>> filter_genes([[5, 200, 300], [50, 2000, 310]], floor=100, min_fold=5).tolist()
    [[200.0], [2000.0]]
    """
    return GeneFilter(**options).set_output(transform="default").fit_transform(X)
