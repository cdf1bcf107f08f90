"""Samples on their principal components."""

import numpy as np
from matplotlib.axes import Axes

from fastmix._core.finite import require_finite
from fastmix._core.options import is_integer
from fastmix._core.per_sample import as_contrast
from fastmix._core.principal_axes import principal_scores
from fastmix._core.table import as_table
from fastmix._core.typing import Data
from fastmix.plot._inputs import numbered
from fastmix.plot._layout import axes_for, legend
from fastmix.plot._style import points_by_class
from fastmix.plot._text import label_axes


def pca(
    X: Data, classes: Data = None, *, components: tuple[int, int] = (1, 2), ax: Axes | None = None
) -> Axes:
    """The samples on two principal components, with the share of variance that each explains.

    Genes are centred but not scaled; for that, pass ``standardize(X, by="genes")``. Each component
    is signed so that its most extreme sample is positive.

    Parameters
    ----------
    X : (n_samples, n_features) array or frame
    classes : (n_samples,) labels or None
    components : (int, int)
        Counted from 1, as on the axes.
    ax : Axes or None

    Returns
    -------
    Axes
    """
    table = as_table(X)
    require_finite(table)
    n_samples, n_features = table.values.shape
    labels = numbered("", np.zeros(n_samples), 1)
    if classes is not None:
        labels = as_contrast(classes, "classes", table)
    most = min(n_samples - 1, n_features)
    if np.shape(components) != (2,) or not all(
        is_integer(k) and 1 <= k <= most for k in components
    ):
        raise ValueError(
            f"components must be two numbers counted from 1, and X has {most} principal "
            f"component(s); got {components!r}."
        )
    centred = np.subtract(table.values, table.values[0], dtype=np.float64)
    centred -= centred.mean(axis=0)
    unit = max(centred.max(), -centred.min())
    if unit == 0:
        raise ValueError("Every gene is constant, so X has no principal components.")
    centred /= unit
    scores = principal_scores(centred)[:, [k - 1 for k in components]]
    shares = np.sum(scores**2, axis=0) / np.einsum("ij,ij->", centred, centred)
    scores *= unit * np.sign(scores[np.abs(scores).argmax(axis=0), [0, 1]])

    ax = axes_for(ax, 4.6, 4.2)
    entries = points_by_class(ax, scores[:, 0], scores[:, 1], labels)
    x, y = (f"PC{k} ({share:.1%} of variance)" for k, share in zip(components, shares, strict=True))
    label_axes(ax, x, y)
    legend(ax, entries if classes is not None else [])
    return ax
