"""The forest plot of hazard ratios."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from fastmix._core.options import check_flag, check_integer
from fastmix._core.typing import Floats, Indices
from fastmix.plot._inputs import names_at, wrong_type
from fastmix.plot._layout import (
    SMALLEST_FONT,
    axes_for,
    fitting_size,
    name_rows,
    panel,
    room,
    write_column,
)
from fastmix.plot._style import BLUE, GUIDE, points
from fastmix.plot._text import font_size, label_axes, pvalue_text, say_empty, width_of
from fastmix.survival import ClusterPrognosis, CoxResult, CoxScreen

_MOST_FOR_TEXT = 0.68  # of the width
_WIDEST = 1e4  # an interval that reaches past this ratio, or its inverse, is cut short


def _number(ratio: float) -> str:
    return f"{ratio:.2f}" if 0.1 <= ratio < 10 else f"{ratio:.{3 if ratio >= 10 else 2}g}"


def _ticks(low: float, high: float, width: float) -> Floats:
    """The finest round ratios, 1 among them, whose labels have room."""
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    powers = np.log10(decades).round()
    choices = [
        np.arange(5, 21) / 10,
        np.array([0.5, 0.7, 1, 1.5, 2, 3]),
        np.outer(decades, [1, 2, 5]).ravel(),
        np.outer(decades, [1, 3]).ravel(),
        *(decades[powers % step == 0] for step in (1, 2, 4)),
    ]
    for choice in choices:
        ticks = choice[(choice >= low) & (choice <= high)]
        needed = width_of([f"{tick:g}" for tick in ticks], font_size("medium")) + 3
        gaps = np.diff(np.log(ticks)) * width / np.log(high / low)
        if choice[0] <= 1.4 * low and high <= 1.4 * choice[-1] and (gaps > needed).all():
            return ticks
    return np.ones(1)


def _rows(result: CoxResult | CoxScreen, max_genes: int) -> tuple[Indices, list[str], str]:
    if isinstance(result, CoxResult):
        rows = np.arange(len(result.names))
        return rows, names_at(result.names, rows), ""
    n_tested = int(np.sum(~np.isnan(result.pvalue)))
    rows = np.argsort(result.pvalue, kind="stable")[: min(max_genes, n_tested)]
    described = f"Top {len(rows):,} of {n_tested:,} genes" * (len(rows) < n_tested)
    return rows, names_at(result.feature_names, rows), described


def hazard_ratios(
    result: CoxResult | CoxScreen | ClusterPrognosis,
    *,
    level: float = 0.95,
    max_genes: int = 20,
    numbers: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Hazard ratios and Wald's confidence intervals, on a log scale.

    A coefficient that is on its way to infinity has an open arrowhead at the edge, and no interval.

    Parameters
    ----------
    result : result of cox, cox_screen or cluster_prognosis
    level : float
    max_genes : int
        Of a screen, the genes of least p-value are drawn. That choice exaggerates their ratios.
    numbers : bool
        Write each ratio, its interval and its likelihood-ratio p-value beside it.
    ax : Axes or None

    Returns
    -------
    Axes
    """
    if isinstance(result, ClusterPrognosis):
        result = result.cox
    if not isinstance(result, (CoxResult, CoxScreen)):
        raise wrong_type("result", result, "the result of cox, cox_screen or cluster_prognosis")
    numbers = check_flag("numbers", numbers)
    rows, names, described = _rows(result, check_integer("max_genes", max_genes))
    with np.errstate(invalid="ignore"):
        lower, upper = (limit[rows] for limit in result.confidence_interval(level))
    ratio, y = result.hazard_ratio[rows], np.arange(len(rows))
    is_separated = result.separated if isinstance(result, CoxResult) else np.isinf(result.coef)
    runs_off = is_separated[rows] | np.isinf(ratio) | (ratio == 0)
    is_sound = ~runs_off & ~np.isnan(ratio)
    ends = np.r_[lower[is_sound], upper[is_sound], ratio[is_sound]].clip(1 / _WIDEST, _WIDEST)
    low, high = np.nanmin(np.append(ends, 0.8)), np.nanmax(np.append(ends, 1.25))
    margin = (high / low) ** 0.05
    low, high = low / margin, high * margin

    ax = axes_for(ax, 6.2 if numbers else 4.5, float(np.clip(1.1 + 0.24 * len(rows), 1.8, 10)))
    ax.spines["left"].set_visible(False)
    ax.set(xscale="log", xlim=(low, high), ylim=(max(len(rows), 1) - 0.4, -0.6))
    ax.axvline(1, **GUIDE)
    limits = (limit[is_sound].clip(low, high) for limit in (lower, upper))
    ax.hlines(y[is_sound], *limits, color=BLUE, linewidth=1.3)
    is_inside = is_sound & (ratio > low) & (ratio < high)
    points(ax, ratio[is_inside], y[is_inside], BLUE, "s", 5)
    for edge, marker, own in ((low, "<", ratio < 1), (high, ">", ratio > 1)):
        if len(at := y[own & ~is_inside]):
            look = {"markerfacecolor": "white", "markeredgewidth": 1, "clip_on": False}
            points(ax, np.full(len(at), edge), at, BLUE, marker, 6, **look)
    if len(rows) == 0:
        say_empty(ax, "No hazard ratios")
    size = max(fitting_size(room(ax)[1] - 2 * font_size(), len(rows)), SMALLEST_FONT)
    columns = {}
    if numbers and len(rows):
        columns[f"Ratio ({100 * level:g}% CI)"] = [
            f"{_number(r)} ({_number(a)} to {_number(b)})" if sound else "not estimable"
            for r, a, b, sound in zip(ratio, lower, upper, is_sound, strict=True)
        ]
        columns["p"] = [pvalue_text(p) for p in result.pvalue[rows]]
        panel(ax, "top", size).set_axis_off()
    text_width = sum(width_of(texts, size) + size for texts in [names, *columns.values()])
    size = max(size * min(1, _MOST_FOR_TEXT * room(ax)[0] / text_width), SMALLEST_FONT)
    name_rows(ax, y, names, size=size)
    for heading, texts in columns.items():
        write_column(ax, y, texts, size, heading)
    ticks = _ticks(low, high, room(ax)[0])
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    label_axes(ax, "Hazard ratio", described)
    return ax
