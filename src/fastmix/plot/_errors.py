"""Cross-validated error against the threshold, or the number of genes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from fastmix._core.options import check_flag
from fastmix._core.typing import Array, Floats, Indices
from fastmix.classify import ShrunkenCentroidsCV
from fastmix.plot._inputs import wrong_type
from fastmix.plot._layout import Entry, axes_for, legend, reserve, room
from fastmix.plot._style import DARK, GREY, GUIDE, PALE, styles
from fastmix.plot._text import PLAIN, counted, font_size, label_axes, width_of
from fastmix.validation import SelectionCurve

_MOST_MARKERS = 12


def _draw_errors(
    ax: Axes, x: Array, overall: Floats, classes: Array, class_error: Floats, name: str
) -> list[Entry]:
    (line,) = ax.plot(x, overall, color=DARK, linewidth=2.4, zorder=2.5)
    entries: list[Entry] = [(line, name)]
    every = -(-len(x) // _MOST_MARKERS)
    for k, look in enumerate(styles(len(classes), "The model")):
        # Markers are staggered, since the curves of several classes often coincide.
        marks: dict[str, Any] = {
            "marker": look.marker,
            "markersize": 4,
            "markevery": (k % every, every),
        }
        (line,) = ax.plot(x, class_error[:, k], **look.line, **marks, linewidth=1.1, zorder=3)
        entries.append((line, classes[k]))
    return entries


def _legible(ax: Axes, places: Array, counts: Indices) -> Indices:
    """Those of the ascending `places` whose counts can be written without touching."""
    needed = width_of([f"{counts.max():,}"], font_size("medium")) + 6
    least, kept = needed * np.ptp(places) / (0.9 * room(ax)[0]), [0]
    for i, place in enumerate(places):
        if place - places[kept[-1]] > least:
            kept.append(i)
    return np.array(kept)


def _draw_threshold_path(ax: Axes, model: ShrunkenCentroidsCV, by_class: bool) -> list[Entry]:
    order = np.argsort(model.thresholds_)
    x = model.thresholds_[order]
    error = model.cv_error_[order]
    margin = model.cv_standard_error_[order]
    band = ax.fill_between(
        x, (error - margin).clip(0), (error + margin).clip(0, 1), color=PALE, lw=0
    )
    classes = model.classes_[: None if by_class else 0]
    (line, name), *entries = _draw_errors(
        ax, x, error, classes, model.cv_class_error_[order], "All \N{PLUS-MINUS SIGN} SE"
    )
    chosen = f"Chosen: {model.threshold_:.3g}, {counted(model.support_.sum(), 'gene')}"
    counts = model.n_selected_[order]
    kept, top = _legible(ax, x, counts), ax.secondary_xaxis("top")
    top.set_xticks(x[kept], [f"{count:,}" for count in counts[kept]])
    top.tick_params(length=3, pad=2)
    top.set_xlabel("Number of genes", labelpad=4, **PLAIN)
    reserve(ax, "top", 2.1 * font_size("medium") + 9)
    label_axes(ax, "Threshold", "Cross-validated error")
    return [((band, line), name), *entries, (ax.axvline(model.threshold_, **GUIDE), chosen)]


def _draw_selection_curve(ax: Axes, curve: SelectionCurve, by_class: bool) -> list[Entry]:
    order = np.argsort(curve.n_features)
    x, classes = curve.n_features[order], curve.classes[: None if by_class else 0]
    name = "All" if curve.internal is None else "All, external"
    entries = _draw_errors(ax, x, curve.external[order], classes, curve.class_error[order], name)
    if curve.internal is not None:
        (line,) = ax.plot(x, curve.internal[order], color=GREY, linewidth=2.4, dashes=(2, 1))
        entries.insert(1, (line, "All, internal (biased)"))
    ax.set_xscale("log")
    ticks = x[_legible(ax, np.log(x), x)]
    ax.set_xticks(ticks, [f"{count:,}" for count in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    label_axes(ax, "Number of genes", "Cross-validated error")
    best = curve.best_n_features
    return [*entries, (ax.axvline(best, **GUIDE), f"Least error: {counted(best, 'gene')}")]


def error_curve(
    result: ShrunkenCentroidsCV | SelectionCurve, *, by_class: bool = True, ax: Axes | None = None
) -> Axes:
    """Cross-validated error, overall and in each class, as genes are dropped.

    Parameters
    ----------
    result : fitted ShrunkenCentroidsCV, or result of selection_curve
        The first is drawn against the threshold, with gene counts above. The second is drawn
        against the gene count, with its internal error if it has one.
    by_class : bool
    ax : Axes or None

    Returns
    -------
    Axes
    """
    by_class = check_flag("by_class", by_class)
    if isinstance(result, ShrunkenCentroidsCV):
        result._require_fit()
        entries = _draw_threshold_path(ax := axes_for(ax, 5.2, 4.2), result, by_class)
    elif isinstance(result, SelectionCurve):
        entries = _draw_selection_curve(ax := axes_for(ax, 5.2, 4.0), result, by_class)
    else:
        wanted = "a fitted ShrunkenCentroidsCV or the result of selection_curve"
        raise wrong_type("result", result, wanted)
    top = max(ax.dataLim.y1, 0.05)
    ax.set_ylim(-0.03 * top, 1.04 * top)
    legend(ax, entries, key_length=2.4)
    return ax
