"""The clustered heat map."""

import numpy as np
from matplotlib.axes import Axes

from fastmix._core.finite import non_finite_error, require_finite
from fastmix._core.options import check_choice, check_flag, check_integer
from fastmix._core.table import Table, as_table
from fastmix._core.typing import Data, Floats, Indices
from fastmix.cluster import Dendrogram, hierarchical
from fastmix.plot import _cells as cells
from fastmix.plot._inputs import chosen_columns, names_at
from fastmix.plot._layout import (
    SMALLEST_FONT,
    axes_for,
    fitting_size,
    legend,
    name_columns,
    name_rows,
    reserve,
    room,
)
from fastmix.plot._text import PLAIN, counted, font_size, width_of
from fastmix.preprocess import Standardizer

_SCALES = {"standardize": "Standardised expression", "centre": "Centred expression"}
_TREE_SHARE = 0.11
_MOST_NAMED = 80  # a new figure grows to name this many genes


def _shown_genes(
    table: Table, genes: Data, max_genes: int | None, needs_spread: bool
) -> tuple[Indices, str]:
    """Their columns, and a label that says how they were chosen."""
    n_features = table.values.shape[1]
    columns = np.arange(n_features)
    if genes is not None:
        columns = chosen_columns(genes, "genes", table.feature_names, n_features)
    if len(columns) == 0:
        raise ValueError("genes selects no gene, so there is nothing to draw.")
    n_given, values = len(columns), table.values[:, columns]
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    if needs_spread:
        if not varies.any():
            raise ValueError("Every gene is constant, so there is nothing to cluster.")
        columns, values, varies = columns[varies], values[:, varies], varies[varies]
    if max_genes is not None and len(columns) > max_genes:
        spread = varies * Standardizer("genes").fit(values).scale_
        columns = columns[np.sort(np.argsort(-spread, kind="stable")[:max_genes])]
    if len(columns) == n_given:
        return columns, counted(n_given, "gene")
    return columns, f"{len(columns):,} most varied of {n_given:,} genes"


def _scaled(values: Floats, scale: str) -> Floats:
    if scale == "none":
        return values
    scaler = Standardizer("genes").fit(values)
    standardised = scaler.transform(values)
    return standardised if scale == "standardize" else standardised * scaler.scale_


def _tree(
    wanted: bool | Dendrogram, name: str, rows: Floats, metric: str, method: str
) -> Dendrogram | None:
    if isinstance(wanted, Dendrogram):
        if len(wanted.order) != len(rows):
            raise ValueError(f"{name} has {len(wanted.order)} leaves, but needs {len(rows)}.")
        return wanted
    if not wanted or min(rows.shape) < 2:
        return None
    return hierarchical(rows, metric=metric, method=method)


def _sample_names(table: Table, order: Indices, width: float) -> list[str]:
    if table.index is None or fitting_size(width, len(order)) < SMALLEST_FONT:
        return []
    return names_at(table.index.to_numpy(), order)


def heatmap(
    X: Data,
    classes: Data = None,
    *,
    genes: Data = None,
    max_genes: int | None = 1000,
    scale: str = "standardize",
    sample_tree: bool | Dendrogram = True,
    gene_tree: bool | Dendrogram = True,
    metric: str = "correlation",
    method: str = "average",
    limit: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A heat map of genes (rows) by samples (columns), with dendrograms and class bars.

    A frame's gene and sample names are shown where there is room to read them.

    Parameters
    ----------
    X : (n_samples, n_features) array or frame
        NaN is drawn grey, but no tree can be computed from it.
    classes : (n_samples,) labels, dict or frame of them, or None
        Each set of labels gets a bar.
    genes : mask, positions, names or None
        The genes to draw, such as ``result.called(fdr=0.05)``. Constant genes are left out of a
        tree that is computed by correlation.
    max_genes : int or None
        Of more genes than this, the most varied are drawn, and the axis says so.
    scale : {"standardize", "centre", "none"}
        What is done to each gene before it is clustered and drawn.
    sample_tree, gene_tree : bool or Dendrogram
        Without a tree, samples are sorted by class and genes keep their order. A given
        `gene_tree` has a leaf for each of `genes`, and overrides `max_genes`.
    metric, method : str
        As in `fastmix.cluster.hierarchical`.
    limit : float or None
        Where the colours saturate. None saturates 1% of the cells.
    ax : Axes or None

    Returns
    -------
    Axes
        The cells. The trees, bars and colour scale are among its `child_axes`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from fastmix.datasets import simulate_study
    >>> study = simulate_study(20, 500, rng=0)
    >>> heatmap(study.X, study.y, max_genes=50, ax=Figure().subplots()).get_ylabel()
    '50 most varied of 500 genes'
    """
    table = as_table(X)
    bars = cells.read_bars(classes, table)
    check_choice("scale", scale, (*_SCALES, "none"))
    clusters_samples, clusters_genes = (
        not isinstance(tree, Dendrogram) and check_flag(name, tree)
        for name, tree in (("sample_tree", sample_tree), ("gene_tree", gene_tree))
    )
    if np.isinf(table.values).any():
        raise non_finite_error(table, allow_missing=True)
    most = None if max_genes is None else check_integer("max_genes", max_genes)
    columns, described = _shown_genes(
        table,
        genes,
        None if isinstance(gene_tree, Dendrogram) else most,
        clusters_genes and metric == "correlation",
    )
    values = table.values[:, columns].astype(np.float64)
    if (clusters_samples or clusters_genes) and np.isnan(values).any():
        try:
            require_finite(table)
        except ValueError as error:
            raise ValueError(f"{error} Or pass sample_tree=False and gene_tree=False.") from None
    values = _scaled(values, scale)
    limit = cells.colour_limit(values, limit)
    above = _tree(sample_tree, "sample_tree", values, metric, method)
    left = _tree(gene_tree, "gene_tree", values.T, metric, method)
    n_samples, n_genes = values.shape
    keys: list[Data] = [np.arange(n_samples), *(labels.codes for _, labels in bars[::-1])]
    samples = np.lexsort(keys) if above is None else above.order
    rows = np.arange(n_genes) if left is None else left.order

    ax = axes_for(ax, 7, max(5.5, 2.2 + 0.1 * n_genes * (n_genes <= _MOST_NAMED)))
    image = cells.draw_cells(ax, values[np.ix_(samples, rows)].T, 0, n_genes, limit)
    ax.set(xticks=[], yticks=[])
    depth = _TREE_SHARE * min(room(ax))
    if left is not None:
        cells.draw_tree(ax, left, "left", depth)
    # The label goes outside the tree, where matplotlib would not put it.
    start = reserve(ax, "left", 1.5 * font_size("medium"))
    ax.set_ylabel(described, labelpad=start + 3, **PLAIN)
    sample_names = _sample_names(table, samples, room(ax)[0])
    # The legend's rows are not known until the names have taken their width, so two are allowed.
    height = room(ax)[1] - depth - cells.BAR_PITCH * (len(bars) + 2 * bool(bars))
    size = fitting_size(height - width_of(sample_names, font_size()), n_genes)
    if table.feature_names is not None and size >= SMALLEST_FONT:
        names = names_at(table.feature_names, columns[rows])
        name_rows(ax, np.arange(n_genes) + 0.5, names, "right", size)
    cells.draw_scale(ax, image, _SCALES.get(scale, "Expression"))
    entries = cells.draw_bars(ax, bars, samples)
    if above is not None:
        cells.draw_tree(ax, above, "top", depth)
    pitch = room(ax)[0] / n_samples
    if sample_names and fitting_size(pitch, 1) >= SMALLEST_FONT:
        name_columns(ax, np.arange(n_samples) + 0.5, sample_names, pitch)
    else:
        ax.set_xlabel(counted(n_samples, "sample"), **PLAIN)
    legend(ax, entries)
    return ax
