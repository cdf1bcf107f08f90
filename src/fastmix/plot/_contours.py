"""A fitted mixture in the plane of two of its features."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fastmix._core.options import check_choice
from fastmix._core.per_sample import as_contrast
from fastmix._core.table import in_fitted_order
from fastmix._core.typing import Data, Floats, Indices
from fastmix.mixture import FactorMixture, GaussianMixture
from fastmix.plot._inputs import as_shares, chosen_columns, names_at, numbered, wrong_type
from fastmix.plot._layout import Entry, axes_for, legend
from fastmix.plot._style import DARK, points, points_by_class, styles
from fastmix.plot._text import label_axes, literal

_GRID = 200
_DRAWS = 20_000  # to find the density that encloses a given probability


class _Component(NamedTuple):
    """Its marginal distribution on the two features; `df` is infinite for a normal."""

    weight: float
    mean: Floats
    root: Floats  # of the scale matrix, which is root @ root.T
    df: float

    def radius(self, share: Floats | float) -> Floats:
        """The Mahalanobis distance that encloses this share of the component."""
        normal = -2 * np.log1p(-share)
        return np.sqrt(normal if np.isinf(self.df) else self.df * np.expm1(normal / self.df))

    def at(self, share: Floats | float, angles: Floats) -> Floats:
        circle = self.radius(share) * np.array([np.cos(angles), np.sin(angles)])
        return self.mean + (self.root @ circle).T

    def density(self, where: Floats) -> Floats:
        """Times the weight."""
        squares = np.sum(((where - self.mean) @ np.linalg.inv(self.root).T) ** 2, axis=-1)
        exponent = squares if np.isinf(self.df) else (self.df + 2) * np.log1p(squares / self.df)
        return self.weight * np.exp(-exponent / 2) / (2 * np.pi * abs(np.linalg.det(self.root)))


def _scale_matrix(model: GaussianMixture | FactorMixture, k: int, pair: Indices) -> Floats:
    if isinstance(model, FactorMixture):
        loadings = model.loadings_[k, pair]
        return loadings @ loadings.T + np.diag(model.uniquenesses_[k, pair])
    is_tied = model.covariance_type.startswith("tied")
    own = np.asarray(model.covariances_ if is_tied else model.covariances_[k])
    if own.ndim == 2:
        return own[np.ix_(pair, pair)]
    return np.diag(own[pair]) if own.ndim == 1 else own * np.eye(2)


def _components(model: GaussianMixture | FactorMixture, pair: Indices) -> list[_Component]:
    df, components = getattr(model, "df_", None), []
    for k, weight in enumerate(model.weights_):
        matrix = _scale_matrix(model, k, pair)
        # Cholesky's factor by hand, since a collapsed component may be singular.
        deviations = np.sqrt(np.maximum(matrix.diagonal(), 1e-200))
        r = np.clip(matrix[0, 1] / deviations.prod(), -1 + 1e-12, 1 - 1e-12)
        root = deviations[:, None] * np.array([[1, 0], [r, np.sqrt(1 - r * r)]])
        components.append(
            _Component(weight, model.means_[k, pair], root, np.inf if df is None else df[k])
        )
    return components


def _draw_density(ax: Axes, components: list[_Component], shares: Floats) -> None:
    """The contours of the smallest regions that hold these shares of the mixture."""
    # A sunflower spiral covers each component evenly, and without random numbers.
    steps = np.arange(_DRAWS) + 0.5
    spirals = np.vstack(
        [c.at(steps / _DRAWS, np.pi * (3 - np.sqrt(5)) * steps) for c in components]
    )
    heights = np.sum([c.density(spirals) for c in components], axis=0)
    weights = np.repeat([c.weight for c in components], _DRAWS)
    levels = np.unique(np.quantile(heights, 1 - shares, weights=weights, method="inverted_cdf"))
    inside = spirals[heights >= levels[0]]
    margin = 0.05 * np.ptp(inside, axis=0)
    x, y = np.linspace(inside.min(axis=0) - margin, inside.max(axis=0) + margin, _GRID).T
    grid = np.stack(np.meshgrid(x, y), axis=-1)
    surface = np.sum([c.density(grid) for c in components], axis=0)
    lines = ax.contour(x, y, surface, levels=levels, colors=DARK, linewidths=0.8)
    lines.sticky_edges.x.clear()
    lines.sticky_edges.y.clear()


def mixture_contours(
    model: GaussianMixture | FactorMixture,
    X: Data,
    classes: Data = None,
    *,
    features: Data = None,
    kind: str = "components",
    levels: Data = (0.5, 0.95),
    ax: Axes | None = None,
) -> Axes:
    """The samples on two features, with contours of the fitted mixture's marginal distribution.

    Parameters
    ----------
    model : fitted GaussianMixture, StudentMixture or FactorMixture
    X : (n_samples, n_features) array or frame
        With all the features that `model` was fitted on.
    classes : (n_samples,) labels or None
        They choose the markers. None uses each sample's most probable component.
    features : two positions or names, or None
        None takes the first two.
    kind : {"components", "density"}
        An ellipse for each component and level, or contours of the mixture as a whole.
    levels : list of float
        The probability that each contour encloses.
    ax : Axes or None

    Returns
    -------
    Axes
    """
    if not isinstance(model, (GaussianMixture, FactorMixture)):
        raise wrong_type("model", model, "a GaussianMixture, StudentMixture or FactorMixture")
    by_component = check_choice("kind", kind, ("components", "density")) == "components"
    shares, predicted = as_shares(levels, "levels"), model.predict(X)
    n_components, n_features = model.means_.shape
    if n_features < 2:
        raise ValueError("Contours need a model of two or more features; this one has one.")
    table = in_fitted_order(X, getattr(model, "feature_names_in_", None), n_features, "the model")
    pair = np.arange(2)
    if features is not None:
        pair = chosen_columns(features, "features", table.feature_names, n_features)
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError(f"features must pick two different columns; it picks {pair.tolist()}.")
    labels = numbered("Component", predicted, n_components)
    if classes is not None:
        labels = as_contrast(classes, "classes", table)
    components, looks = _components(model, pair), styles(n_components, "model")

    ax = axes_for(ax, 4.8, 4.4)
    entries: list[Entry] = points_by_class(
        ax, table.values[:, pair[0]], table.values[:, pair[1]], labels
    )
    if by_component:
        for k, (component, look) in enumerate(zip(components, looks, strict=True)):
            # Colour would suggest that a component is the class that shares it.
            look = look if classes is None else look._replace(colour=DARK)
            for share in shares:
                ring = component.at(share, np.linspace(0, 2 * np.pi, _GRID))
                (line,) = ax.plot(*ring.T, **look.line, linewidth=1)
            points(ax, component.mean[:1], component.mean[1:], "black", "+", 8, markeredgewidth=1.2)
            text = f"Component {k} ({component.weight:.0%})"
            if classes is None:
                entries[k] = ((line, entries[k][0]), text)
            else:
                entries.append((line, text))
    else:
        _draw_density(ax, components, shares)
    enclosed = ", ".join(f"{100 * share:g}%" for share in shares)
    key = None if by_component else Line2D([], [], color=DARK, linewidth=0.8)
    prefix = "Feature " * (table.feature_names is None)
    label_axes(ax, *(prefix + literal(name) for name in names_at(table.feature_names, pair)))
    legend(ax, [*entries, (key, f"Contours: {enclosed}")], key_length=2)
    return ax
