"""Colours that colour-blind readers can tell apart, each with a second cue."""

from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D

from fastmix._core.per_sample import Labels
from fastmix._core.typing import Data

# Okabe and Ito's palette, less its yellow, which is faint on white.
BLUE, VERMILION = "#0072B2", "#D55E00"
_COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# The lengths share no factor with the number of colours, so no pairing repeats early.
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
_SAME_AREA = {"s": 0.9, "^": 1.2, "D": 0.85, "v": 1.2, "P": 1.2, "X": 1.2, "*": 1.6}
_DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (1, 1.2)), (0, (8, 2)))
_MOST_STYLES = len(_COLOURS) * len(_DASHES)

PALE, GREY, DARK = "#CFCFCF", "#999999", "#444444"
GUIDE: dict[str, Any] = {"color": DARK, "linewidth": 0.8, "linestyle": ":", "zorder": 1.5}
DIVERGING = LinearSegmentedColormap.from_list(
    "fastmix_diverging", ["#08396B", BLUE, "#8CBFE0", "#FAFAFA", "#F2AE7E", VERMILION, "#702600"]
).with_extremes(bad=GREY)

DENSE = 1000  # more points than this are rasterised


class Style(NamedTuple):
    colour: str
    marker: str
    dashes: Any

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": self.dashes}


def styles(count: int, name: str) -> list[Style]:
    if count > _MOST_STYLES:
        raise ValueError(
            f"{name} has {count} groups, but a figure can tell only {_MOST_STYLES} apart. "
            "Merge or drop some."
        )
    return [
        Style(_COLOURS[k % len(_COLOURS)], _MARKERS[k % len(_MARKERS)], _DASHES[k % len(_DASHES)])
        for k in range(count)
    ]


def points(
    ax: Axes, x: Data, y: Data, colour: str, marker: str = "o", size: float = 5, **more: Any
) -> Line2D:
    """Markers on a hidden line, which draw much faster than a scatter."""
    look = {"markeredgewidth": 0, "rasterized": len(x) > DENSE, **more}
    return ax.plot(x, y, linestyle="none", color=colour, marker=marker, markersize=size, **look)[0]


def points_by_class(
    ax: Axes, x: Data, y: Data, labels: Labels, size: float = 6
) -> list[tuple[Any, Any]]:
    """Gives the legend's entries."""
    look: dict[str, Any] = {"markeredgecolor": "white", "markeredgewidth": 0.4}
    if len(x) > DENSE:
        size, look = 2.5, {"rasterized": True}
    entries = []
    for k, style in enumerate(styles(len(labels.classes), "classes")):
        own = labels.codes == k
        evened = size * _SAME_AREA.get(style.marker, 1)
        drawn = points(ax, x[own], y[own], style.colour, style.marker, evened, **look)
        entries.append((drawn, labels.classes[k]))
    return entries
