"""The volcano and SAM plots."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastmix._core.options import check_integer, check_number
from fastmix._core.typing import Floats, Mask
from fastmix.differential import PermutationResult, SamResult, TTestResult
from fastmix.plot._inputs import names_at, wrong_type
from fastmix.plot._layout import SMALLEST_FONT, Entry, axes_for, legend, room
from fastmix.plot._style import BLUE, DARK, GREY, GUIDE, VERMILION, points
from fastmix.plot._text import PLAIN, font_size, label_axes, literal, say_empty, width_of
from fastmix.survival import CoxScreen

_HUGE = 1e6  # a SAM statistic beyond this is infinite but for rounding
_MOST_FOR_NAMES = 0.25  # of the width, on each side


def _on_scale(values: Floats, largest: float = np.inf) -> tuple[Floats, Mask]:
    """Infinite values are put a little beyond the rest."""
    is_off = np.abs(values) >= largest
    rest = values[np.abs(values) < largest]
    low, high = rest.min(initial=0), rest.max(initial=0)
    step = 0.08 * (high - low) or 1
    return np.where(is_off, np.where(values > 0, high + step, low - step), values), is_off


def _draw_calls(
    ax: Axes, x: Floats, y: Floats, called: Mask, is_up: Mask | None, is_off: Mask
) -> list[Entry]:
    """`is_up` is None for a test that has no direction."""
    tested = ~(np.isnan(x) | np.isnan(y))
    if not tested.any():
        say_empty(ax, "No gene could be tested")
        return []
    kinds: list[tuple[str, Mask, str, str, float]] = [("Not called", ~called, GREY, "o", 2.5)]
    if is_up is None:
        kinds.append(("Called", called, VERMILION, "^", 4))
    else:
        kinds.append(("Down", called & ~is_up, BLUE, "v", 4))
        kinds.append(("Up", called & is_up, VERMILION, "^", 4))
    entries: list[Entry] = []
    for name, mask, colour, marker, size in kinds:
        own = mask & tested
        entries.append(
            (points(ax, x[own], y[own], colour, marker, size), f"{name} ({own.sum():,})")
        )
    if (own := is_off & tested).any():
        rings = points(ax, x[own], y[own], DARK, "o", 7, fillstyle="none", markeredgewidth=0.6)
        entries.append((rings, f"Off the scale ({own.sum():,})"))
    return entries


def _spread(wanted: Floats, pitch: float) -> Floats:
    """Descending heights from 0 to 1, near those wanted but at least `pitch` apart."""
    steps = pitch * np.arange(len(wanted))
    placed = np.minimum.accumulate(np.minimum(wanted, 1 - pitch / 2) + steps)
    return np.maximum(placed, pitch / 2 + steps[-1]) - steps


def _name_points(ax: Axes, x: Floats, y: Floats, names: list[str]) -> None:
    """Names stand in columns beyond the data, so they hide neither points nor each other."""
    size, (width, height) = font_size("x-small"), room(ax)
    fit = _MOST_FOR_NAMES * width / (width_of(names, size) + size)
    size = max(size * min(fit, 1), SMALLEST_FONT)
    pitch = 1.3 * size / height
    sides = [np.flatnonzero(own)[: int(1 / pitch)] for own in (x < 0, x >= 0)]
    shares = [
        min((width_of([names[i] for i in own], size) + size) / width, _MOST_FOR_NAMES)
        * (len(own) > 0)
        for own in sides
    ]
    (low, high), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    span = (high - low) / (1 - sum(shares))
    ax.set_xlim(low - shares[0] * span, high + shares[1] * span)
    for own, edge, is_left in zip(sides, (low, high), (True, False), strict=True):
        if len(own) == 0:
            continue
        own = own[np.lexsort([-np.abs(x[own]), -y[own]])]
        heights = bottom + (top - bottom) * _spread((y[own] - bottom) / (top - bottom), pitch)
        # A leader may pass other points, so the one that it ends at is outlined.
        marker = "v" if is_left else "^"
        ax.scatter(x[own], y[own], 25, "none", marker=marker, ec="black", lw=0.6, zorder=3)
        leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 1, "shrinkB": 2}
        for i, level in zip(own, heights, strict=True):
            ax.annotate(
                literal(names[i]),
                (x[i], y[i]),
                (edge, level),
                fontsize=size,
                ha="right" if is_left else "left",
                va="center",
                zorder=1.8,
                arrowprops={**leader, "relpos": (int(is_left), 0.5), "patchA": None},
                **PLAIN,
            )


def _is_signed(result: Any) -> bool:
    return result.direction != "largest - smallest class"


def volcano(
    result: TTestResult | PermutationResult | SamResult | CoxScreen,
    *,
    fdr: float = 0.05,
    min_difference: float = 0.0,
    n_names: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Each gene's significance against its difference, with the called genes marked.

    The p-value is the one that the result's FDR starts from; SAM has none, so its q-value is used.
    A p-value of 0 or an infinite effect is ringed, just beyond the rest. Untested genes are not
    drawn.

    Parameters
    ----------
    result : result of t_test, moderated_t, permutation_test, sam or cox_screen
        For `cox_screen` the difference is the log hazard ratio.
    fdr, min_difference : float
        As in ``result.called``.
    n_names : int
        How many of the most significant called genes to name, if the result has names.
    ax : Axes or None

    Returns
    -------
    Axes
    """
    least = check_number("min_difference", min_difference)
    n_names = check_integer("n_names", n_names, 0)
    if isinstance(result, CoxScreen):
        effect, p, symbol, strength = result.coef, result.pvalue, "p", result.score
        described, is_signed = "Log hazard ratio", True
    elif isinstance(result, (TTestResult, PermutationResult, SamResult)):
        effect, strength, is_signed = result.difference, result.statistic, _is_signed(result)
        described = f"Difference ({literal(result.direction)})"
        if isinstance(result, SamResult):
            p, symbol = result.qvalue, "q"
        else:
            p, symbol = getattr(result, result.fdr_source), "p"
    else:
        wanted = "the result of t_test, moderated_t, permutation_test, sam or cox_screen"
        raise wrong_type("result", result, wanted)
    significant = result.called(fdr=fdr)
    called = significant & (np.abs(effect) >= least)
    with np.errstate(divide="ignore"):
        y, is_high = _on_scale(-np.log10(p))
    x, is_wide = _on_scale(np.where(np.isnan(p), np.nan, effect))

    ax = axes_for(ax, 5.2, 4.2)
    entries = _draw_calls(ax, x, y, called, effect > 0 if is_signed else None, is_high | is_wide)
    if significant.any():
        entries.append((ax.axhline(y[significant].min(), **GUIDE), f"FDR {fdr:g}"))
    elif entries:
        entries.append((None, f"None at FDR {fdr:g}"))
    for edge in [least, -least][: (least > 0) * (1 + is_signed)]:
        ax.axvline(edge, **GUIDE)
    if is_signed:
        reach = np.abs(ax.get_xlim()).max()
        ax.set_xlim(-reach, reach)
    label_axes(ax, described, rf"$-\log_{{10}}\,{symbol}$")
    legend(ax, entries)
    best = np.lexsort([-np.abs(strength), p, ~called])[: min(n_names, called.sum())]
    if result.feature_names is not None and len(best):
        _name_points(ax, x[best], y[best], names_at(result.feature_names, best))
    return ax


def sam(
    result: SamResult,
    *,
    fdr: float | None = None,
    delta: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """SAM's observed statistics against their expected order statistics, with the band of delta.

    Parameters
    ----------
    result : result of sam
    fdr, delta : float or None
        At most one, as in ``result.called``. With neither, `fdr` is 0.05. For `fdr` the band is the
        widest that calls the same genes, and there is none if no gene is called.
    ax : Axes or None

    Returns
    -------
    Axes
    """
    if not isinstance(result, SamResult):
        raise wrong_type("result", result, "the result of fastmix.differential.sam")
    fdr = 0.05 if fdr is None and delta is None else fdr
    called = result.called(fdr=fdr, delta=delta)
    if delta is None and called.any():
        delta = max(float(result.critical_delta[called].min()), 0)
    x, is_wide = _on_scale(result.expected, _HUGE)
    y, is_high = _on_scale(result.statistic, _HUGE)

    ax = axes_for(ax, 4.6, 4.4)
    is_up = result.expected >= 0 if _is_signed(result) else None
    entries = _draw_calls(ax, x, y, called, is_up, is_wide | is_high)
    if entries:
        ends = np.array([np.nanmin(x), np.nanmax(x)])
        ax.plot(ends, ends, color=DARK, linewidth=0.8, zorder=1.5)
        if delta is None:
            entries.append((None, f"None at FDR {fdr:g}"))
        elif delta < _HUGE / 2:
            for shift in (delta, -delta)[: 1 + (is_up is not None)]:
                (band,) = ax.plot(ends, ends + shift, **{**GUIDE, "linestyle": "--"})
            entries.append((band, f"Delta {delta:.3g}" + ("" if fdr is None else f", FDR {fdr:g}")))
    label_axes(ax, "Expected statistic", f"Observed statistic ({literal(result.direction)})")
    legend(ax, entries, key_length=1.4)
    return ax
