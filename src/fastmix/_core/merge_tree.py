"""Trees of merges, in SciPy's linkage format."""

import numpy as np

from fastmix._core.threads import cut
from fastmix._core.typing import Floats, Indices
from fastmix._kernels import merging

METHODS = ("average", "complete", "single", "weighted", "ward")

_FEW_FEATURES = 16  # up to here, direct differences beat a matrix product
_TURN = 2**31  # multiply-adds between chances for Ctrl-C


def merge_tree(points: Floats, method: str, by_correlation: bool = False) -> Floats:
    """`points` are centred and of moderate size; for correlation, of length 1."""
    (n, p), is_ward = points.shape, method == "ward"
    distances, norms = np.zeros((n, -(-n // 8) * 8)), None
    if p > _FEW_FEATURES and n * points.size > 1e5:
        norms = np.einsum("ij,ij->i", points, points)
    else:
        points = np.ascontiguousarray(points.T)
    for rows in cut(n, min(512, _TURN // points.size)):
        if norms is not None:
            np.matmul(points[rows], points[rows.start :].T, out=distances[rows, rows.start : n])
        scale, takes_root = (0.5, False) if by_correlation else (1, not is_ward)
        merging.fill_distances(points, norms, rows.start, rows.stop, scale, takes_root, distances)
    merges = np.empty((n - 1, 4))
    merger = merging.Merger(distances, merging.Method[method.upper()], merges)
    for turn in cut(n - 1, _TURN // (400 * n)) if n > 1 else []:
        merger.run(turn.stop)
    merges = merges[merges[:, 2].argsort(kind="stable")]
    merging.number_clusters(merges)
    if is_ward:
        np.sqrt(merges[:, 2], out=merges[:, 2])
    return merges


def cut_tree(merges: Floats, n_clusters: int) -> Indices:
    """Undo the last merges. Unlike a cut by height, ties cannot change how many clusters result."""
    n = len(merges) + 1
    parent = np.arange(2 * n - 1)
    parent[merges[: n - n_clusters, :2].astype(np.intp)] = np.arange(n, 2 * n - n_clusters)[:, None]
    for _ in range(n.bit_length()):
        parent = parent[parent]
    return np.unique(parent[:n], return_inverse=True)[1]
