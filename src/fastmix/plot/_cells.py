"""The parts of a heat map: cells, class bars, trees and the colour scale.

Cell k spans k to k + 1, and the first row is at the top.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fastmix._core.covariates import named_columns
from fastmix._core.options import check_number
from fastmix._core.per_sample import Labels, as_contrast
from fastmix._core.table import Table
from fastmix._core.typing import Data, Floats, Indices
from fastmix.cluster import Dendrogram
from fastmix.plot._inputs import runs
from fastmix.plot._layout import Entry, Side, beside, panel, reserve, reserved, room
from fastmix.plot._style import DARK, DENSE, DIVERGING, styles
from fastmix.plot._text import PLAIN, font_size, width_of, write

Bar = tuple[Any, Labels]  # its title, or None, and the class of each sample

BAR_PITCH = 12.0
_MARK_SIZES = (1.5, 4.5)
_UNSATURATED = 0.99


def read_bars(classes: Data, table: Table) -> list[Bar]:
    bars: list[Bar] = []
    if isinstance(classes, dict) or hasattr(classes, "columns"):
        for title, column in named_columns(classes, "classes", table):
            bars.append((title, as_contrast(column, f"classes[{title!r}]", table)))
    elif classes is not None:
        bars.append((None, as_contrast(classes, "classes", table)))
    styles(sum(len(labels.classes) for _, labels in bars), "classes")
    return bars


def colour_limit(values: Floats, limit: float | None) -> float:
    if limit is not None:
        return check_number("limit", limit, least=1e-300)
    sizes = np.abs(values[~np.isnan(values)])
    return float(np.quantile(sizes, _UNSATURATED) or sizes.max()) if sizes.any() else 1.0


def draw_cells(ax: Axes, rows: Floats, top: float, bottom: float, limit: float) -> AxesImage:
    ax.spines[:].set_visible(False)
    ax.grid(False)
    return ax.imshow(
        rows,
        cmap=DIVERGING,
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        origin="upper",
        interpolation="nearest",
        interpolation_stage="data",
        extent=(0, rows.shape[1], bottom, top),
    )


def draw_scale(ax: Axes, image: AxesImage, label: str) -> None:
    size = font_size()
    scale = ax.figure.colorbar(image, cax=panel(ax, "right", 7, 8, (0.25, 0.75)), extend="both")
    scale.ax.tick_params(labelsize=size, length=2, pad=2)
    scale.ax.yaxis.get_offset_text().set_fontsize(size)
    scale.set_label(label, fontsize=size, labelpad=2, **PLAIN)
    scale.ax.spines["outline"].set_linewidth(0.5)
    ticks = scale.formatter.format_ticks(list(scale.get_ticks()))
    reserve(ax, "right", min(width_of(ticks, size), 4 * size) + 1.3 * size + 6)


def draw_bars(ax: Axes, bars: list[Bar], order: Indices) -> list[Entry]:
    """Each stretch of a class carries its marker, so that colour is not the only cue."""
    unused = iter(styles(sum(len(labels.classes) for _, labels in bars), "classes"))
    # Titles lie above whatever else is on the right, so they take only what more they need.
    needed = 3 + width_of([title for title, _ in bars if title is not None], font_size())
    reserve(ax, "right", max(0, needed - reserved(ax, "right")))
    cell_width, entries = room(ax)[0] / len(order), []
    for title, labels in bars:
        own, codes = [next(unused) for _ in labels.classes], labels.codes[order]
        strip = panel(ax, "top", BAR_PITCH - 2, gap=2)
        colours = np.array([to_rgb(style.colour) for style in own])[codes]
        extent = (0, len(order), 0, 1)
        strip.imshow(colours[None], aspect="auto", interpolation="nearest", extent=extent)
        starts, lengths = runs(codes)
        sizes = np.minimum(0.7 * cell_width * lengths, _MARK_SIZES[1])
        for k, (style, name) in enumerate(zip(own, labels.classes.tolist(), strict=True)):
            marked = (codes[starts] == k) & (sizes >= _MARK_SIZES[0])
            middles = (starts + lengths / 2)[marked]
            heights, areas = np.full(len(middles), 0.5), sizes[marked] ** 2
            strip.scatter(middles, heights, areas, "white", marker=style.marker, linewidths=0)
            mark = Line2D([], [], ls="none", marker=style.marker, ms=4.5, mew=0, color="white")
            text = name if title is None or len(bars) == 1 else f"{title}: {name}"
            entries.append(((Patch(color=style.colour), mark), text))
        strip.set(xlim=extent[:2], ylim=extent[2:])
        strip.set_axis_off()
        if title is not None:
            write(strip, 3, 0.5, title, transform=beside(strip, "right"), va="center")
    return entries


def draw_tree(ax: Axes, tree: Dendrogram, side: Side, depth: float) -> None:
    n = len(tree.order)
    place, height = np.empty(2 * n - 1), np.append(np.zeros(n), tree.linkage[:, 2])
    place[tree.order] = np.arange(n) + 0.5
    children = tree.linkage[:, :2].astype(np.intp)
    for node, (left, right) in enumerate(children.tolist(), start=n):
        place[node] = (place[left] + place[right]) / 2
    along = place[children[:, [0, 0, 1, 1]]]
    out = np.column_stack([height[children[:, 0]], height[n:], height[n:], height[children[:, 1]]])
    strip, reach = panel(ax, side, depth), 1.02 * (height.max() or 1)
    branches = LineCollection(
        list(np.stack([along, out] if side == "top" else [out, along], axis=-1)),
        colors=DARK,
        linewidths=float(np.clip(100 / n, 0.2, 0.7)),
        rasterized=n > DENSE,
    )
    strip.add_collection(branches, autolim=False)
    if side == "top":
        strip.set(xlim=(0, n), ylim=(0, reach))
    else:
        strip.set(xlim=(reach, 0), ylim=(n, 0))
    strip.set_axis_off()
