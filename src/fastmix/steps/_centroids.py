"""Distances to soft-thresholded centroids."""

from fastmix._core.finite import non_finite_error
from fastmix._core.options import check_number
from fastmix._core.table import as_table
from fastmix._core.threads import cut, map_tasks, thread_count
from fastmix._core.typing import Data, Floats
from fastmix._kernels import steps as kernel
from fastmix._kernels.matrix import Matrix
from fastmix.steps._arrays import given, refuse_non_finite, refuse_unless_shares, written


def centroid_scores(
    X: Data,
    centre: Data,
    scale: Data,
    offsets: Data,
    errors: Data,
    priors: Data,
    *,
    threshold: float = 0.0,
    out: Floats | None = None,
    n_threads: int | None = 1,
) -> Floats:
    """The (n, g) discriminant scores of nearest shrunken centroids. The lowest wins.

    With ``d' = sign(d) max(|d| - threshold, 0)``, the score of class k is
    ``sum(((x - centre) / scale - m_k d'_k)^2) - 2 log prior_k``. The arguments are the like-named
    attributes of a fitted `ShrunkenCentroids`.

    Parameters
    ----------
    centre, scale : (p,) arrays
        The overall centroid, and s + s0.
    offsets : (g, p) array
        d, before shrinkage.
    errors, priors : (g,) arrays
        m, and the class priors.
    out : (n, g) float64 array or None

    Examples
    --------
    >>> centroid_scores([[2.0]], [0.0], [1.0], [[3.0]], [1.0], [1.0], threshold=2).item()
    1.0
    """
    table, priors = as_table(X), given("priors", priors, 1)
    values, g = table.values, len(priors)
    n, p = values.shape
    model = {
        "centre": given("centre", centre, (p,)),
        "scale": given("scale", scale, (p,)),
        "offsets": given("offsets", offsets, (g, p)),
        "errors": given("errors", errors, (g,)),
        "priors": priors,
    }
    threshold, scores = check_number("threshold", threshold), written(out, (n, g), values)
    n_workers = thread_count(n_threads, values.size * (4 + g))

    def run(rows: slice) -> int:
        return kernel.centroids(
            Matrix(values[rows]), **model, threshold=threshold, scores=scores[rows]
        )

    parts = [slice(None)] if n_workers == 1 else cut(n, n, n_workers, multiple=4)
    if any(map_tasks(run, parts, n_workers)):
        refuse_non_finite(**model)
        refuse_unless_shares("priors", priors)
        raise (
            ValueError("scale must be positive.")
            if model["scale"].min() <= 0
            else non_finite_error(table)
        )
    return scores
