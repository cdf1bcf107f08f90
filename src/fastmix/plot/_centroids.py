"""Shrunken centroids."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from fastmix._core.options import check_integer
from fastmix._core.typing import Floats
from fastmix.classify import ShrunkenCentroids, ShrunkenCentroidsCV
from fastmix.plot._inputs import names_at, wrong_type
from fastmix.plot._layout import (
    SMALLEST_FONT,
    axes_for,
    fitting_size,
    legend,
    name_rows,
    panel,
    room,
)
from fastmix.plot._style import DARK, DENSE, PALE, styles
from fastmix.plot._text import counted, font_size, label_axes, note, say_empty, width_of


def _bars(ax: Axes, origin: float, lengths: Floats, colour: str) -> PolyCollection:
    """One collection, which draws far faster than a patch for each gene."""
    x = origin + lengths[:, None] * [0, 1, 1, 0]
    y = np.arange(len(lengths))[:, None] + [-0.38, -0.38, 0.38, 0.38]
    corners = np.stack([x, y], axis=-1)
    bars = PolyCollection(list(corners), facecolors=colour, lw=0, rasterized=len(x) > DENSE)
    ax.add_collection(bars, autolim=False)
    return bars


def centroids(
    model: ShrunkenCentroids | ShrunkenCentroidsCV,
    *,
    max_genes: int | None = 50,
    ax: Axes | None = None,
) -> Axes:
    """Each class's offsets from the overall centroid, before and after shrinkage.

    There is a row for each gene in use and a column for each class. Genes are grouped by the class
    in which their offset is largest, and named if there is room.

    Parameters
    ----------
    model : fitted ShrunkenCentroids or ShrunkenCentroidsCV
    max_genes : int or None
        Of more genes than this, the strongest are drawn, and the axis says so.
    ax : Axes or None

    Returns
    -------
    Axes
    """
    if not isinstance(model, (ShrunkenCentroids, ShrunkenCentroidsCV)):
        raise wrong_type("model", model, "a fitted ShrunkenCentroids or ShrunkenCentroidsCV")
    model._require_fit()
    shrunken, n_used = model.shrunken_offsets_, int(model.support_.sum())
    n_shown = n_used if max_genes is None else min(n_used, check_integer("max_genes", max_genes))
    genes = np.argsort(-np.abs(shrunken).max(axis=0), kind="stable")[:n_shown]
    # Two classes mirror each other, so there the class that a gene is raised in is what differs.
    leading = shrunken[:, genes] if len(shrunken) == 2 else np.abs(shrunken[:, genes])
    genes = genes[np.argsort(leading.argmax(axis=0), kind="stable")]
    classes, looks = model.classes_.tolist(), styles(len(model.classes_), "model")
    reach = float(np.abs(model.offsets_[:, genes]).max(initial=0)) or 1.0
    origins = 2.15 * reach * np.arange(len(classes))

    widest = width_of(classes, font_size("medium"))
    height = float(np.clip(1.5 + 0.11 * n_shown + widest / 72, 3, 9))
    ax = axes_for(ax, min(2.5 + 0.95 * len(classes), 12), height)
    ax.spines["left"].set_visible(False)
    ax.set(xlim=(-1.1 * reach, origins[-1] + 1.1 * reach), ylim=(max(n_shown, 1) - 0.2, -0.8))
    ax.set_yticks([])
    for k, (origin, look) in enumerate(zip(origins, looks, strict=True)):
        whole = _bars(ax, origin, model.offsets_[k, genes], PALE)
        _bars(ax, origin, shrunken[k, genes], look.colour)
    if n_shown:
        ax.vlines(origins, -0.8, n_shown - 0.2, color=DARK, linewidth=0.6)
    else:
        say_empty(ax, "No gene survives the threshold")
    # The names will narrow the columns, which decides whether their headings must be turned.
    heading = widest if widest > 0.8 * room(ax)[0] / len(classes) else 0
    size = fitting_size(room(ax)[1] - heading - 4 * font_size(), n_shown)
    if size >= SMALLEST_FONT:
        name_rows(
            ax,
            range(n_shown),
            names_at(getattr(model, "feature_names_in_", None), genes),
            size=size,
        )

    step, pitch = float(f"{0.6 * reach:.1g}"), room(ax)[0] / len(classes)
    ticks = (origins[:, None] + [-step, 0, step]).ravel()
    is_roomy = pitch > 3 * width_of([f"-{step:g}"], font_size())
    ax.set_xticks(
        ticks, [f"\N{MINUS SIGN}{step:g}" * is_roomy, "0" * is_roomy, f"{step:g}"] * len(classes)
    )
    ax.tick_params(axis="x", labelsize=font_size())
    turn = {"rotation": 90 * (widest > pitch), "ha": "center", "va": "bottom"}
    for origin, name in zip(origins, classes, strict=True):
        note(ax, name, (origin, 1), ("data", "axes fraction"), (0, 2), fontsize="medium", **turn)
    panel(ax, "top", widest if widest > pitch else font_size("medium")).set_axis_off()
    described = counted(n_used, "gene")
    described = described if n_shown == n_used else f"{n_shown:,} strongest of {described}"
    label_axes(ax, "Standardised offset from the overall centroid", described)
    legend(ax, [(whole, "Before shrinkage")] if n_shown else [])
    return ax
