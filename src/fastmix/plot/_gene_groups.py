"""EMMIX-GENE's groups: their genes as heat maps, and their metagenes as profiles."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from fastmix._core.options import is_integer
from fastmix._core.per_sample import Labels, as_contrast
from fastmix._core.table import Table, in_fitted_order
from fastmix._core.typing import Array, Data, Floats, Indices
from fastmix.cluster import EmmixGene, GeneGroups
from fastmix.plot import _cells as cells
from fastmix.plot._inputs import names_at, numbered, runs, wrong_type
from fastmix.plot._layout import (
    SMALLEST_FONT,
    axes_for,
    fitting_size,
    legend,
    name_columns,
    name_rows,
    room,
    write_column,
)
from fastmix.plot._style import GREY, GUIDE, PALE, points_by_class
from fastmix.plot._text import PLAIN, counted, label_axes
from fastmix.preprocess import standardize

_USUAL_GROUPS = 6
_GAP = 0.1  # between heat maps, as a share of one


class _Grouped(NamedTuple):
    shown: list[int]
    gene_groups: Indices
    metagenes: Floats  # of the groups shown
    clusters: Labels | None
    feature_names: Array | None

    @classmethod
    def of(cls, model: EmmixGene | GeneGroups, X: Data, groups: Data) -> "_Grouped":
        if not isinstance(model, (EmmixGene, GeneGroups)):
            raise wrong_type("model", model, "a fitted EmmixGene or the result of group_genes")
        profiles = model.transform(X)
        shown = _shown_groups(groups, profiles.shape[1])
        if isinstance(model, GeneGroups):
            return cls(shown, model.groups, profiles[:, shown], None, model.feature_names)
        clusters = numbered("Cluster", model.predict(X), len(model.mixture_.weights_))
        names = getattr(model, "feature_names_in_", None)
        return cls(shown, model.gene_groups_, profiles[:, shown], clusters, names)

    def sample_order(self, classes: list[Labels]) -> Indices:
        """By cluster, or else by class, and then by the first metagene shown."""
        keys = classes[:1] if self.clusters is None else [self.clusters]
        return np.lexsort(np.vstack([self.metagenes[:, 0], *(labels.codes for labels in keys)]))

    def titles(self) -> list[str]:
        return [f"Group {k}\n{counted(np.sum(self.gene_groups == k), 'gene')}" for k in self.shown]

    def mark_clusters(self, ax: Axes, order: Indices) -> Indices:
        """Names them below the axes, and gives the boundaries between them."""
        if self.clusters is None:
            ax.set_xticks([])
            return np.empty(0, np.intp)
        codes = self.clusters.codes[order]
        starts, lengths = runs(codes)
        middles = starts + lengths / 2
        pitch = room(ax)[0] * np.diff(middles).min(initial=len(order)) / len(order)
        name_columns(ax, middles, self.clusters.classes[codes[starts]].tolist(), pitch)
        return starts[1:]


def _shown_groups(groups: Data, n_groups: int) -> list[int]:
    if groups is None:
        return list(range(min(n_groups, _USUAL_GROUPS)))
    shown = list(groups) if np.iterable(groups) else [groups]
    if not shown or not all(is_integer(k) and 0 <= k < n_groups for k in shown):
        raise ValueError(f"groups must be group numbers from 0 to {n_groups - 1}; got {groups!r}.")
    return [int(k) for k in shown]


def _standardised(model: EmmixGene | GeneGroups, X: Data, grouped: _Grouped) -> Table:
    table = in_fitted_order(X, grouped.feature_names, len(grouped.gene_groups), "the model")
    if isinstance(model, GeneGroups):
        return table._replace(values=model.standardise(X))
    return table._replace(values=standardize(table.values, by="genes"))


def gene_groups(
    model: EmmixGene | GeneGroups,
    X: Data,
    classes: Data = None,
    *,
    groups: Data = None,
    limit: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A heat map of each group's standardised genes, all of one height and on one colour scale.

    Samples are sorted by an `EmmixGene`'s clusters, or else by class, and then by the first
    metagene shown. Genes are sorted by how closely they follow their metagene, and are named if
    there is room.

    Parameters
    ----------
    model : fitted EmmixGene, or GeneGroups
    X : (n_samples, n_features) array or frame
        With the features that `model` was given. For an `EmmixGene`, the colours are standardised
        over these samples.
    classes : (n_samples,) labels, dict or frame of them, or None
        Each set of labels gets a bar.
    groups : int, list of int or None
        Group numbers, 0 being the best. None is the best six.
    limit : float or None
        Where the colours saturate. None saturates 1% of the cells.
    ax : Axes or None

    Returns
    -------
    Axes
    """
    grouped = _Grouped.of(model, X, groups)
    table = _standardised(model, X, grouped)
    bars = cells.read_bars(classes, table)
    order = grouped.sample_order([labels for _, labels in bars])
    members = []
    for group, metagene in zip(grouped.shown, grouped.metagenes.T, strict=True):
        own = np.flatnonzero(grouped.gene_groups == group)
        members.append(own[np.argsort(-metagene @ table.values[:, own], kind="stable")])
    limit = cells.colour_limit(table.values[:, np.concatenate(members)], limit)

    ax, n_groups = axes_for(ax, 6.5, max(5.5, 0.4 * len(members))), len(members)
    for k, own in enumerate(members):
        image = cells.draw_cells(ax, table.values[np.ix_(order, own)].T, k, k + 1 - _GAP, limit)
    ax.set(xlim=(0, len(order)), ylim=(n_groups - _GAP, 0))
    height = (room(ax)[1] - cells.BAR_PITCH * (len(bars) + 4)) / n_groups
    middles = np.arange(n_groups) + (1 - _GAP) / 2
    name_rows(ax, middles, grouped.titles(), size=max(fitting_size(height, 3), SMALLEST_FONT))
    size = fitting_size(height * (1 - _GAP), max(map(len, members)))
    if table.feature_names is not None and size >= SMALLEST_FONT:
        at = [
            k + (1 - _GAP) * (np.arange(len(own)) + 0.5) / len(own) for k, own in enumerate(members)
        ]
        names = names_at(table.feature_names, np.concatenate(members))
        write_column(ax, np.concatenate(at), names, size)
    cells.draw_scale(ax, image, "Standardised expression")
    entries = cells.draw_bars(ax, bars, order)
    for boundary in grouped.mark_clusters(ax, order):
        ax.axvline(boundary, color="black", linewidth=0.8)
    ax.set_xlabel(counted(len(order), "sample"), **PLAIN)
    legend(ax, entries)
    return ax


def metagenes(
    model: EmmixGene | GeneGroups,
    X: Data,
    classes: Data = None,
    *,
    groups: Data = None,
    ax: Axes | None = None,
) -> Axes:
    """Each group's metagene across the samples, one above another on a common scale.

    Parameters
    ----------
    model, X, groups
        As in `gene_groups`, which sorts the samples in the same way.
    classes : (n_samples,) labels or None
        They choose the markers. None uses an `EmmixGene`'s clusters.
    ax : Axes or None

    Returns
    -------
    Axes
    """
    grouped = _Grouped.of(model, X, groups)
    n_samples, n_groups = grouped.metagenes.shape
    labels = grouped.clusters or numbered("", np.zeros(n_samples), 1)
    if classes is not None:
        table = in_fitted_order(X, grouped.feature_names, len(grouped.gene_groups), "the model")
        labels = as_contrast(classes, "classes", table)
    order = grouped.sample_order([labels])
    reach = float(np.abs(grouped.metagenes).max()) or 1.0
    baselines = -2.1 * reach * np.arange(n_groups)
    x = np.tile(np.arange(n_samples) + 0.5, n_groups)
    y = (grouped.metagenes[order] + baselines).T.ravel()

    ax = axes_for(ax, 6.5, max(3, 1 + 0.8 * n_groups))
    ax.hlines(baselines, 0, n_samples, color=GREY, linewidth=0.6, zorder=1)
    ax.vlines(x, baselines.repeat(n_samples), y, color=PALE, linewidth=0.8, zorder=1)
    repeated = Labels(labels.classes, np.tile(labels.codes[order], n_groups))
    entries = points_by_class(ax, x, y, repeated, size=4.5)
    ax.set(xlim=(-0.5, n_samples + 0.5), ylim=(baselines[-1] - 1.1 * reach, 1.1 * reach))
    step = float(f"{0.6 * reach:.1g}")
    ticks = (baselines[:, None] + [-step, 0, step]).ravel()
    ax.set_yticks(ticks, [f"\N{MINUS SIGN}{step:g}", "0", f"{step:g}"] * n_groups)
    size = max(fitting_size(room(ax)[1], 4 * n_groups), SMALLEST_FONT)
    ax.tick_params(axis="y", labelsize=size)
    write_column(ax, baselines, grouped.titles(), size)
    for boundary in grouped.mark_clusters(ax, order):
        ax.axvline(boundary, **GUIDE)
    label_axes(ax, counted(n_samples, "sample"), "Metagene")
    legend(ax, entries if classes is not None else [])
    return ax
