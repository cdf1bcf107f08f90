"""Curves for choosing a model, or the number of clusters."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastmix._core.options import check_choice, is_integer
from fastmix.cluster import GapResult
from fastmix.mixture import ModelSelection
from fastmix.plot._inputs import wrong_type
from fastmix.plot._layout import Entry, axes_for, legend, name_columns, room
from fastmix.plot._style import BLUE, points, styles
from fastmix.plot._text import counted, label_axes, literal, say_empty

_AXIS_NAMES = {"n_components": "Number of components", "n_factors": "Number of factors"}


def _ring(ax: Axes, x: float, y: float) -> Any:
    return points(ax, [x], [y], "black", "o", 11, fillstyle="none", markeredgewidth=1)


def _setting(value: Any) -> Any:
    """A grid's value as it was given, though a table turns None into NaN and 2 into 2.0."""
    if isinstance(value, float):
        return None if np.isnan(value) else int(value) if value.is_integer() else value
    return value


def bic_curve(
    result: ModelSelection,
    *,
    criterion: str | None = None,
    along: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """An information criterion along one parameter of a grid, with a line for each of the rest.

    The least value is ringed. Fits that collapsed or were impossible are left out and counted in
    the legend, since their likelihoods are not comparable. It reads the result's table, so it needs
    pandas.

    Parameters
    ----------
    result : result of select_model
    criterion : {"bic", "aic", "icl"} or None
        None is the one that chose the model.
    along : str or None
        The parameter on the horizontal axis: by default `n_components`, or else the grid's first.
    ax : Axes or None

    Returns
    -------
    Axes
    """
    if not isinstance(result, ModelSelection):
        raise wrong_type("result", result, "the result of fastmix.mixture.select_model")
    criterion = result.criterion if criterion is None else criterion
    table = result.to_frame()
    scores = table[check_choice("criterion", criterion, ("bic", "aic", "icl"))].to_numpy(float)
    scores = np.where(table["collapsed"], np.nan, scores)
    parameters = list(table.columns[: list(table.columns).index("log_likelihood")])
    if not parameters:
        raise ValueError("The grid varies no parameter, so there is no curve to draw.")
    if along is None:
        along = "n_components" if "n_components" in parameters else parameters[0]
    check_choice("along", along, parameters)
    settings = {name: [_setting(value) for value in table[name].tolist()] for name in parameters}
    steps = settings.pop(along)
    is_numeric = all(isinstance(step, (int, float)) for step in steps)
    kinds = list(dict.fromkeys(map(str, steps)))
    x = np.array(steps if is_numeric else [kinds.index(str(step)) for step in steps], float)
    varied = {name: values for name, values in settings.items() if len(set(map(str, values))) > 1}
    lines: dict[str, list[int]] = {}
    for row in np.argsort(x, kind="stable"):
        words = (v[row] if isinstance(v[row], str) else f"{n}={v[row]}" for n, v in varied.items())
        lines.setdefault(", ".join(words), []).append(row)
    looks = styles(len(lines), "The grid")

    ax, entries = axes_for(ax), list[Entry]()
    for (name, rows), look in zip(lines.items(), looks, strict=True):
        (line,) = ax.plot(x[rows], scores[rows], **look.line, marker=look.marker, ms=4.5, lw=1.2)
        entries += [(line, name)] * bool(name)
    if np.isnan(scores).all():
        say_empty(ax, "Every fit collapsed")
    else:
        best = np.nanargmin(scores)
        entries.append((_ring(ax, x[best], scores[best]), f"Least {criterion.upper()}"))
    if n_left_out := int(np.isnan(scores).sum()):
        entries.append((None, f"{counted(n_left_out, 'failed fit')} left out"))
    if not is_numeric:
        ax.set_xlim(-0.5, len(kinds) - 0.5)
        name_columns(ax, range(len(kinds)), kinds, room(ax)[0] / len(kinds))
    elif all(map(is_integer, steps)):
        ax.set_xlim(x.min() - 0.3, x.max() + 0.3)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False)
    label_axes(ax, _AXIS_NAMES.get(along, literal(along)), f"{criterion.upper()} (lower is better)")
    legend(ax, entries, key_length=2.4)
    return ax


def gap_curve(result: GapResult, *, ax: Axes | None = None) -> Axes:
    """The gap statistic and its standard error against the number of clusters.

    Parameters
    ----------
    result : result of gap_statistic
        Its choice is ringed.
    ax : Axes or None

    Returns
    -------
    Axes
    """
    if not isinstance(result, GapResult):
        raise wrong_type("result", result, "the result of fastmix.cluster.gap_statistic")
    ax = axes_for(ax)
    curve = ax.errorbar(
        result.sizes,
        result.gap,
        result.standard_error,
        color=BLUE,
        marker="o",
        ms=4.5,
        lw=1.2,
        capsize=2.5,
    )
    ring = _ring(ax, result.n_clusters, result.gap[result.sizes == result.n_clusters].item())
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    label_axes(ax, "Number of clusters", "Gap")
    chosen = f"Chosen: {counted(result.n_clusters, 'cluster')}"
    legend(ax, [(curve, "Gap \N{PLUS-MINUS SIGN} standard error"), (ring, chosen)], key_length=1.6)
    return ax
