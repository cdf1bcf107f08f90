"""Hierarchical clustering."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fastmix._core.finite import non_finite_error, require_squarable
from fastmix._core.limits import require_memory
from fastmix._core.merge_tree import METHODS, cut_tree, merge_tree
from fastmix._core.options import check_choice, check_integer
from fastmix._core.results import Result, frame, read_only
from fastmix._core.table import as_table
from fastmix._core.typing import Array, Data, Floats, Indices

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Dendrogram(Result):
    """`linkage` is in SciPy's format."""

    linkage: Floats
    metric: str
    method: str
    names: Array | None

    @cached_property
    def order(self) -> Indices:
        """The rows from left to right."""
        from scipy.cluster.hierarchy import leaves_list

        # Older SciPy needs a writable array.
        return read_only(leaves_list(self.linkage.copy()).astype(np.intp))

    def labels(self, n_clusters: int) -> Indices:
        """Cut the tree into exactly this many clusters."""
        if check_integer("n_clusters", n_clusters) > len(self.linkage) + 1:
            raise ValueError(
                f"n_clusters={n_clusters} is more than the {len(self.linkage) + 1} rows."
            )
        return cut_tree(self.linkage, n_clusters)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each merge."""
        left, right, height, size = self.linkage.T
        columns = {
            "left": left.astype(int),
            "right": right.astype(int),
            "height": height,
            "size": size.astype(int),
        }
        return frame(columns, None, "merge")

    def _summary(self) -> str:
        return f"{len(self.linkage) + 1:,} rows, {self.method} linkage on {self.metric} distance"


def hierarchical(X: Data, *, metric: str = "correlation", method: str = "average") -> Dendrogram:
    """Cluster the rows of X by successive merges. To cluster genes, pass ``X.T``.

    Parameters
    ----------
    metric : {"correlation", "euclidean"}
        Correlation distance is 1 - r.
    method : {"average", "complete", "single", "weighted", "ward"}
        Ward's method needs Euclidean distance.

    Examples
    --------
    >>> hierarchical([[1, 2, 3], [9, 7, 1], [2, 4, 7]]).labels(2).tolist()
    [1, 0, 1]
    """
    table = as_table(X)
    by_correlation = check_choice("metric", metric, ("correlation", "euclidean")) == "correlation"
    if check_choice("method", method, METHODS) == "ward" and by_correlation:
        raise ValueError("method='ward' needs metric='euclidean'.")
    n = len(table.values)
    if n < 2:
        raise ValueError("X needs at least two rows to be clustered.")
    require_memory(
        n * n + table.values.size,
        f"The distances among {n:,} rows",
        "Filter them first, or use KMeans.",
    )
    values = table.values
    with np.errstate(invalid="ignore", over="ignore"):
        points = np.subtract(
            values, values[:, :1] if by_correlation else values[0], dtype=np.float64
        )
        points -= points.mean(axis=int(by_correlation), keepdims=True)
        norms = np.sqrt(np.einsum("ij,ij->i", points, points))
    if not np.isfinite(norms).all():
        raise non_finite_error(table)
    if (norms.min() if by_correlation else norms.max()) < 1e-140:
        extents = np.abs(points).max(axis=1)
        require_squarable(extents if by_correlation else extents.max())
    if by_correlation:
        if not norms.all():
            raise ValueError(
                f"Row {norms.argmin()} of X is constant, so it has no correlation. Drop it."
            )
        merges = merge_tree(np.divide(points, norms[:, None], out=points), method, True)
    else:
        unit = 2.0 ** np.frexp(norms.max())[1]  # exact, and keeps sums of squares in range
        merges = merge_tree(np.divide(points, unit, out=points), method)
        merges[:, 2] *= unit
    names = None if table.index is None else table.index.to_numpy()
    return Dendrogram(linkage=merges, metric=metric, method=method, names=names)
