"""Each sample's class probabilities."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastmix._core.covariates import rows_of
from fastmix._core.options import check_number
from fastmix._core.per_sample import Labels, as_contrast
from fastmix._core.typing import Data
from fastmix.plot._inputs import runs, wrong_type
from fastmix.plot._layout import Entry, axes_for, legend, name_columns, room
from fastmix.plot._style import GREY, GUIDE, points, points_by_class
from fastmix.plot._text import label_axes


def class_probabilities(
    model: Any,
    X: Data,
    y: Data = None,
    *,
    min_probability: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The probability of each class for each sample, with the misclassified samples ringed.

    Samples are grouped by true class, or without `y` by predicted class, and the surest come first.
    Probabilities of the training samples are too sure; draw held-out ones to judge a classifier.

    Parameters
    ----------
    model : fitted estimator with `predict_proba`
        One without `classes_`, such as a mixture, has clusters, and no sample is ringed.
    X : (n_samples, n_features) array or frame
    y : (n_samples,) labels or None
        It may have classes that the model never saw. Their samples are not ringed.
    min_probability : float or None
        Draws the level that `predict_confident` would ask for.
    ax : Axes or None

    Returns
    -------
    Axes
    """
    if not hasattr(model, "predict_proba") or isinstance(model, type):
        raise wrong_type("model", model, "a fitted estimator that has predict_proba")
    probabilities = np.asarray(model.predict_proba(X))
    n_samples, n_classes = probabilities.shape
    classifies = hasattr(model, "classes_")
    classes = np.asarray(
        model.classes_ if classifies else [f"Cluster {k}" for k in range(n_classes)]
    )
    predicted = Labels(classes, probabilities.argmax(axis=1).astype(np.int32))
    groups = predicted if y is None else as_contrast(y, "y", rows_of(X, "X"))
    known = classes.tolist()
    truth = np.array([known.index(c) if c in known else -1 for c in groups.classes.tolist()])[
        groups.codes
    ]
    own = np.where(truth >= 0, truth, predicted.codes)
    order = np.lexsort([-probabilities[np.arange(n_samples), own], groups.codes])
    starts, lengths = runs(groups.codes[order])
    # A blank column between groups keeps markers off the dividing lines.
    x = np.arange(n_samples) + np.repeat(np.arange(len(starts)), lengths)
    if min_probability is not None:
        min_probability = check_number("min_probability", min_probability, most=1)

    ax = axes_for(ax, float(np.clip(0.8 * len(starts), 6.5, 11)), min(3 + 0.15 * len(starts), 6))
    columns = Labels(classes, np.tile(np.arange(n_classes, dtype=np.int32), n_samples))
    entries: list[Entry] = points_by_class(
        ax, x.repeat(n_classes), probabilities[order].ravel(), columns
    )
    if y is not None and (truth >= 0).any():
        wrong = (own != predicted.codes)[order]
        tops = probabilities.max(axis=1)[order][wrong]
        rings = points(ax, x[wrong], tops, "black", "o", 10, fillstyle="none", markeredgewidth=0.8)
        entries.append((rings, f"Misclassified ({wrong.sum():,} of {np.sum(truth >= 0):,})"))
    if min_probability is not None:
        entries.append((ax.axhline(min_probability, **GUIDE), f"Probability {min_probability:g}"))
    ax.vlines(x[starts[1:]] - 1, -0.05, 1.05, color=GREY, linewidth=0.6)
    margin = max(1, 0.03 * x[-1])
    ax.set(xlim=(-margin, x[-1] + margin), ylim=(-0.05, 1.05))
    middles = x[starts] + (lengths - 1) / 2
    pitch = room(ax)[0] * np.diff(middles).min(initial=x[-1] + 2) / (x[-1] + 2 * margin)
    name_columns(ax, middles, groups.classes[groups.codes[order][starts]].tolist(), pitch)
    grouping = "true class" if y is not None else "predicted class" if classifies else "cluster"
    label_axes(ax, f"Samples, by {grouping}", "Probability")
    legend(ax, entries)
    return ax
