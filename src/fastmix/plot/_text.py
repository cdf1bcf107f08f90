"""Text that is drawn as it was given, and its size in points."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

# The settings under which `literal` holds, whatever the caller's rcParams.
PLAIN: dict[str, Any] = {"parse_math": True, "usetex": False}
HINTING = 1.08  # a low-resolution screen can widen text by this much


def literal(value: Any) -> str:
    """Escaping outlives matplotlib's remaking of tick labels; turning off their maths does not."""
    return str(value).replace("$", r"\$")


def font_size(name: str = "small") -> float:
    return FontProperties(size=name).get_size_in_points()


def width_of(texts: Iterable[Any], size: float) -> float:
    """That of the widest."""
    font, measure = FontProperties(size=size), text_to_path.get_text_width_height_descent
    lines = {line for text in texts for line in str(text).splitlines()}
    return HINTING * float(max((measure(line, font, False)[0] for line in lines), default=0))


def label_axes(ax: Axes, x: str, y: str) -> None:
    """Any of the user's text in these must have been through `literal`."""
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)


def write(ax: Axes, x: float, y: float, text: Any, **options: Any) -> None:
    ax.text(x, y, literal(text), **{"fontsize": font_size(), **PLAIN, **options})


def say_empty(ax: Axes, reason: str) -> None:
    write(ax, 0.5, 0.5, reason, transform=ax.transAxes, ha="center", va="center")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (int(count) != 1)}"


def pvalue_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:#.2g}"


def note(
    ax: Axes,
    text: Any,
    anchor: tuple[float, float],
    units: Any,
    offset: tuple[float, float],
    **options: Any,
) -> None:
    """Text at an offset in points from an anchor. It is hidden if the anchor leaves the view."""
    look = {"fontsize": font_size(), "annotation_clip": True, **PLAIN, **options}
    ax.annotate(literal(text), anchor, offset, xycoords=units, textcoords="offset points", **look)
