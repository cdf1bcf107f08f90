"""Room for names, legends and side panels, taken from within the axes' own box.

The axes shrink by what is reserved, so nothing needs a layout engine to stay on the page or off a
neighbour. Lengths are in points.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import (
    Affine2D,
    Bbox,
    ScaledTranslation,
    Transform,
    blended_transform_factory,
)

from fastmix._core.typing import Data
from fastmix.plot._text import HINTING, PLAIN, font_size, literal, note, width_of

Side: TypeAlias = Literal["left", "right", "bottom", "top"]
Entry: TypeAlias = tuple[Any, Any]  # a legend's handle, or None for a note, and its text

_SIDES: tuple[Side, ...] = ("left", "right", "bottom", "top")
_MOST_RESERVED = 0.75
_ROW_PITCH = 1.4  # of a legend, in font sizes
SMALLEST_FONT = 4.5


class _Margins:
    """An axes locator."""

    def __init__(self, ax: Axes) -> None:
        self._ax = ax
        self._outer: Any = ax.get_axes_locator()
        self.reserved = dict.fromkeys(_SIDES, 0.0)
        # Clearing the axes removes this artist but not the locator, which must then stand down.
        self._token = Artist()
        self._token.set_visible(False)
        ax.add_artist(self._token)

    @property
    def is_current(self) -> bool:
        return self._token.axes is not None

    def get_subplotspec(self) -> Any:
        """`tight_layout` asks the locator, if there is one."""
        return self._ax.get_subplotspec()

    def __call__(self, ax: Axes, renderer: Any) -> Bbox:
        whole = ax.get_position(original=True) if self._outer is None else self._outer(ax, renderer)
        if not self.is_current:
            return whole
        to_pixels = ax.figure.transSubfigure
        box = whole.transformed(to_pixels)
        left, right, bottom, top = (self.reserved[side] * ax.figure.dpi / 72 for side in _SIDES)
        across = min(1, _MOST_RESERVED * box.width / max(left + right, 1))
        up = min(1, _MOST_RESERVED * box.height / max(bottom + top, 1))
        inner = Bbox.from_extents(
            box.x0 + across * left, box.y0 + up * bottom, box.x1 - across * right, box.y1 - up * top
        )
        return inner.transformed(to_pixels.inverted())


def _margins(ax: Axes) -> _Margins:
    locator: Any = ax.get_axes_locator()
    if not (isinstance(locator, _Margins) and locator.is_current):
        locator = _Margins(ax)
        ax.set_axes_locator(locator)
    return locator


def axes_for(ax: Axes | None, width: float = 4.8, height: float = 3.8) -> Axes:
    """The caller's axes, or those of a new figure of this size in inches."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, or None; got {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def room(ax: Axes) -> tuple[float, float]:
    """The width and height that are left for the data."""
    box = _margins(ax)(ax, None).transformed(ax.figure.transSubfigure)
    return float(box.width * 72 / ax.figure.dpi), float(box.height * 72 / ax.figure.dpi)


def reserved(ax: Axes, side: Side) -> float:
    return _margins(ax).reserved[side]


def reserve(ax: Axes, side: Side, length: float) -> float:
    """Take room beyond what is already taken. Gives its distance from the data."""
    start = reserved(ax, side)
    _margins(ax).reserved[side] += length
    return start


def beside(ax: Axes, side: Side) -> Transform:
    """Points rightward or upward from one side, against shares of that side."""
    edge = int(side in ("right", "top"))
    outward = (
        Affine2D().scale(1 / 72)
        + ax.figure.dpi_scale_trans
        + ScaledTranslation(edge, edge, ax.transAxes)  # type: ignore[arg-type]
    )
    if side in ("left", "right"):
        return blended_transform_factory(outward, ax.transAxes)
    return blended_transform_factory(ax.transAxes, outward)


def panel(
    ax: Axes, side: Side, thickness: float, gap: float = 2, span: tuple[float, float] = (0, 1)
) -> Axes:
    """New axes along one side, over this `span` of it."""
    start = reserve(ax, side, gap + thickness) + gap
    if side in ("left", "bottom"):
        start = -start - thickness
    first, length = span[0], span[1] - span[0]
    is_upright = side in ("left", "right")
    bounds = (start, first, thickness, length) if is_upright else (first, start, length, thickness)
    inset = ax.inset_axes(bounds, transform=beside(ax, side))
    inset.grid(False)
    return inset


def fitting_size(length: float, n_rows: int) -> float:
    """The font size at which this many rows of text fit."""
    return min(font_size(), 0.9 * length / max(n_rows, 1))


def name_rows(
    ax: Axes, at: Data, names: Sequence[Any], side: Side = "left", size: float | None = None
) -> None:
    size = size or max(fitting_size(room(ax)[1], len(names)), SMALLEST_FONT)
    ax.yaxis.set_ticks_position("left" if side == "left" else "right")
    ax.tick_params(axis="y", length=0, pad=3, labelsize=size)
    ax.set_yticks(at, [literal(name) for name in names], **PLAIN)
    reserve(ax, side, width_of(names, size) + 3)


def name_columns(ax: Axes, at: Data, names: Sequence[Any], pitch: float) -> None:
    """Names are turned on end if they are wider than `pitch`."""
    size = font_size()
    is_turned = width_of(names, size) > pitch
    if is_turned:
        size = max(fitting_size(pitch, 1), SMALLEST_FONT)
    ax.tick_params(axis="x", length=0, pad=3, labelsize=size, labelrotation=90 * is_turned)
    ax.set_xticks(at, [literal(name) for name in names], **PLAIN)
    reserve(ax, "bottom", 3 + (width_of(names, size) if is_turned else size))


def legend(ax: Axes, entries: Sequence[Entry], key_length: float = 1.0) -> None:
    """Above the data, or to their right if it is long and takes less of their room there."""
    if not entries:
        return
    size, (width, height) = font_size(), room(ax)
    widths = [width_of([text], size) + (key_length + 1.4) * size for _, text in entries]

    def width_in(n_rows: int) -> float:
        n_columns = math.ceil(len(entries) / n_rows)
        short, n_long = divmod(len(entries), n_columns)
        firsts = [k * short + min(k, n_long) for k in range(n_columns + 1)]
        return sum(max(widths[firsts[k] : firsts[k + 1]]) for k in range(n_columns))

    across = width + reserved(ax, "right") + size
    rows_above = next((n for n in range(1, len(entries)) if width_in(n) <= across), len(entries))
    rows_beside = int(np.clip(height / (_ROW_PITCH * size), 1, len(entries)))
    share_above = rows_above * _ROW_PITCH * size / height
    share_beside = width_in(rows_beside) / width
    is_above = rows_above <= 2 or share_above <= share_beside
    n_rows = rows_above if is_above else rows_beside
    drawn = ax.legend(
        [Line2D([], [], linestyle="none") if key is None else key for key, _ in entries],
        ["-"] * len(entries),  # older legends drop a label that starts with an underscore
        loc="lower left" if is_above else "upper left",
        ncols=math.ceil(len(entries) / n_rows),
        fontsize=size,
        frameon=False,
        borderpad=0,
        borderaxespad=0,
        labelspacing=0.35,
        handlelength=key_length,
        handletextpad=0.4,
        columnspacing=1.0,
    )
    for label, (_, text) in zip(drawn.get_texts(), entries, strict=True):
        label.set(text=literal(text), **PLAIN)
    extent, gap = drawn.get_window_extent(), 6
    if is_above:
        # A title moves up to clear a panel, but not to clear a legend.
        start = reserved(ax, "top") + gap
        panel(ax, "top", extent.height * 72 / ax.figure.dpi, gap).set_axis_off()
        drawn.set_bbox_to_anchor((0, start), beside(ax, "top"))
    else:
        start = reserve(ax, "right", gap + HINTING * extent.width * 72 / ax.figure.dpi) + gap
        drawn.set_bbox_to_anchor((start, 1), beside(ax, "right"))


def write_column(ax: Axes, at: Data, texts: Sequence[Any], size: float, heading: str = "") -> None:
    """Text to the right of the data, at these heights in the data's units."""
    gap = size if heading else 4
    start = reserve(ax, "right", gap + width_of([*texts, heading], size)) + gap
    for y, text in zip(at, texts, strict=True):
        note(ax, text, (1, y), ("axes fraction", "data"), (start, 0), fontsize=size, va="center")
    if heading:
        note(ax, heading, (1, 1), "axes fraction", (start, 2), fontsize=size, va="bottom")
