"""Histograms of p-values, z-scores and null statistics, with the densities that should fit them."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastmix._core.options import check_flag, check_integer
from fastmix._core.per_sample import as_contrast
from fastmix._core.progress import Progress
from fastmix._core.random import as_generator
from fastmix._core.table import as_floats, as_table
from fastmix._core.typing import Array, Data, Floats, Seed
from fastmix.differential import PermutationResult, TTestResult, t_test
from fastmix.fdr import BetaMixtureResult, LocalFdrResult, QValueResult
from fastmix.plot._inputs import wrong_type
from fastmix.plot._layout import Entry, axes_for, legend
from fastmix.plot._style import BLUE, GREY, PALE, VERMILION, points
from fastmix.plot._text import counted, label_axes, literal, say_empty

_CURVE_POINTS = 500
_FARTHEST = 12.0  # in standard deviations of the null; more would squeeze the bulk
_NULL: dict[str, Any] = {"color": BLUE, "linestyle": "--", "linewidth": 1.4}
_NON_NULL: dict[str, Any] = {"color": VERMILION, "linestyle": "-.", "linewidth": 1.4}
_FITTED: dict[str, Any] = {"color": "black", "linestyle": "-", "linewidth": 1.2}


def _counts(values: Floats, edges: Floats) -> Array:
    """The edges are evenly spaced. NaN and whatever lies outside them are not counted."""
    return np.histogram(values, len(edges) - 1, (edges[0], edges[-1]))[0]


def _heights(counts: Array, total: int, edges: Floats) -> Floats:
    """`total` includes what is off the axis, so that the bars stay comparable with a density."""
    return counts / (max(total, 1) * np.diff(edges))


def _off_axis(count: int, noun: str) -> list[Entry]:
    return [(None, f"{counted(count, noun)} off the axis")] if count else []


def _read_pvalues(result: Any) -> tuple[Floats, float | None]:
    """And pi0, if the result has one."""
    if isinstance(result, (BetaMixtureResult, LocalFdrResult, QValueResult)):
        return result.pvalue, result.pi0
    if isinstance(result, PermutationResult):
        return getattr(result, result.fdr_source), result.pi0
    p = getattr(result, "pvalue", result) if not hasattr(result, "iloc") else result
    if np.ndim(p) != 1:
        raise wrong_type("result", result, "a list of p-values, or a result that has one")
    p = as_floats(p, "result")
    if (is_outside := (p < 0) | (p > 1)).any():
        at = is_outside.argmax()
        raise ValueError(f"P-values must lie from 0 to 1, but position {at} has {p[at]}.")
    return p, None


def _draw_mixture(ax: Axes, x: Floats, null: Floats, non_null: Floats, pi0: float) -> list[Entry]:
    curves = [
        (null + non_null, _FITTED, "Mixture"),
        (null, _NULL, f"Null ({pi0:.0%})"),
        (non_null, _NON_NULL, f"Non-null ({1 - pi0:.0%})"),
    ]
    return [(ax.plot(x, y, **look)[0], name) for y, look, name in curves]


def pvalue_histogram(result: Data, *, bins: int = 40, ax: Axes | None = None) -> Axes:
    """A histogram of p-values, against the level that the true nulls should give.

    Parameters
    ----------
    result : (n_tests,) p-values, or a result that has them
        A result of `beta_mixture` adds its fitted density. One that estimates pi0, as `qvalue`,
        `local_fdr` and `permutation_test` do, adds that level. NaN is no test.
    bins : int
    ax : Axes or None

    Returns
    -------
    Axes
    """
    p, pi0 = _read_pvalues(result)
    edges, n_tests = np.linspace(0, 1, check_integer("bins", bins) + 1), int(np.sum(p >= 0))
    heights = _heights(_counts(p, edges), n_tests, edges)

    ax = axes_for(ax)
    entries: list[Entry] = [
        (ax.stairs(heights, edges, fill=True, color=PALE), counted(n_tests, "test"))
    ]
    if n_tests == 0:
        say_empty(ax, "No p-values")
    elif isinstance(result, BetaMixtureResult):
        x = np.linspace(0, 1, _CURVE_POINTS)[1:] ** 2  # the density changes fastest near 0
        entries += _draw_mixture(ax, x, *result.density(x), result.pi0)
    else:
        name = "Uniform" if pi0 is None else f"Null ({pi0:.0%})"
        entries.append((ax.axhline(1 if pi0 is None else pi0, **_NULL), name))
    # A beta density is unbounded at 0, so the bars alone set the height.
    ax.set(xlim=(0, 1), ylim=(0, 1.1 * max(heights.max(), 1)))
    label_axes(ax, "$p$-value", "Density")
    legend(ax, entries, key_length=2)
    return ax


def z_histogram(
    result: LocalFdrResult, *, fdr: float | None = 0.05, bins: int = 60, ax: Axes | None = None
) -> Axes:
    """A histogram of z-scores, with the fitted mixture and its null and non-null parts.

    Scores that are infinite, or over 12 null deviations out, are counted in the legend instead.

    Parameters
    ----------
    result : result of local_fdr
    fdr : float or None
        The genes called at this false discovery rate are shaded.
    bins : int
    ax : Axes or None

    Returns
    -------
    Axes
    """
    if not isinstance(result, LocalFdrResult):
        raise wrong_type("result", result, "the result of fastmix.fdr.local_fdr")
    z, centre, deviation = result.z, result.null_mean, math.sqrt(result.null_variance)
    near = np.append(
        z[np.abs(z - centre) <= _FARTHEST * deviation], centre + deviation * np.r_[-3, 3]
    )
    edges = np.linspace(near.min(), near.max(), check_integer("bins", bins) + 1)
    counts, n_tests = _counts(z, edges), int(np.sum(~np.isnan(z)))
    called = None if fdr is None else result.called(fdr=fdr)

    ax = axes_for(ax)
    bars = ax.stairs(_heights(counts, n_tests, edges), edges, fill=True, color=PALE)
    entries: list[Entry] = [(bars, counted(n_tests, "test"))]
    if called is not None:
        heights = _heights(_counts(z[called], edges), n_tests, edges)
        shaded = ax.stairs(heights, edges, fill=True, color=GREY)
        entries.append((shaded, f"{called.sum():,} at FDR {fdr:g}"))
    if n_tests:
        x = np.linspace(edges[0], edges[-1], _CURVE_POINTS)
        entries += _draw_mixture(ax, x, *result.density(x), result.pi0)
    else:
        say_empty(ax, "No z-scores")
    ax.set_ylim(bottom=0)
    label_axes(ax, "$z$-score", "Density")
    legend(ax, entries + _off_axis(n_tests - counts.sum(), "test"), key_length=2)
    return ax


def _statistic_edges(observed: TTestResult, theory: Any, bins: int) -> Floats:
    """They take in most of the null, and the observed statistics as far as leaves it legible."""
    bulk = theory.isf(0.025)
    sizes = np.abs(observed.statistic[np.isfinite(observed.statistic)])
    reach = min(max(sizes.max(initial=0), theory.isf(0.001)), 4 * bulk)
    return np.linspace(-reach if observed.df_numerator == 1 else 0, reach, bins + 1)


def _theory(df_numerator: int, df: float) -> tuple[Any, str]:
    from scipy import stats

    shown = f"{round(df, 1):g}"
    if df_numerator == 1:
        return stats.t(df), f"t, {shown} df"
    return stats.f(df_numerator, df), f"F, {df_numerator} and {shown} df"


def permutation_null(
    X: Data,
    y: Data,
    *,
    statistic: str = "welch",
    reference: Any = None,
    n_permutations: int = 100,
    bins: int = 80,
    log: bool = False,
    rng: Seed = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The statistics of all genes under shuffled labels, against the t density and those observed.

    More than two classes give F. The density has the median degrees of freedom of the shuffled
    tests. Memory does not depend on `n_permutations`.

    Parameters
    ----------
    X : (n_samples, n_features) array or frame
        NaN is missing.
    y : (n_samples,) labels
        Of unpaired samples.
    statistic, reference, n_threads
        As in `t_test`.
    n_permutations, bins : int
    log : bool
        Put the density on a log scale, which shows the tails that p-values depend on.
    rng : int, Generator, RandomState or None
    progress : bool or None
    ax : Axes or None

    Returns
    -------
    Axes
    """
    table = as_table(X)
    labels, generator = as_contrast(y, "y", table, reference), as_generator(rng)
    n_permutations = check_integer("n_permutations", n_permutations)
    bins = check_integer("bins", bins)
    log = check_flag("log", log)
    observed = t_test(X, y, statistic=statistic, reference=reference, n_threads=n_threads)
    tested = ~np.isnan(observed.statistic)
    if not tested.any():
        raise ValueError("No gene of X can be tested: each is constant or has too few values.")
    usual_df = float(np.median(observed.count.sum(axis=0)[tested])) - len(labels.classes)
    edges = _statistic_edges(observed, _theory(observed.df_numerator, usual_df)[0], bins)
    counts, total, dfs = np.zeros(bins, np.intp), 0, []
    with Progress(progress, n_permutations, "permutations") as bar:
        for _ in range(n_permutations):
            shuffled = generator.permutation(labels.codes)
            null = t_test(table.values, shuffled, statistic=statistic, n_threads=n_threads)
            counts += _counts(null.statistic, edges)
            total += int(np.sum(~np.isnan(null.statistic)))
            if len(known := null.df[np.isfinite(null.df)]):
                dfs.append(float(np.median(known)))
            bar.advance()
    theory, name = _theory(observed.df_numerator, float(np.median(dfs or [usual_df])))
    seen, x = _counts(observed.statistic, edges), np.linspace(edges[0], edges[-1], _CURVE_POINTS)

    heights = np.array([_heights(counts, total, edges), _heights(seen, tested.sum(), edges)])

    ax = axes_for(ax)
    bars = ax.stairs(heights[0], edges, fill=True, color=PALE)
    outline: Any
    if log:  # an outline would plunge at each empty bin
        middles = (edges[:-1] + edges[1:]) / 2
        outline = points(ax, middles[seen > 0], heights[1, seen > 0], VERMILION, size=3)
    else:
        outline = ax.stairs(heights[1], edges, color=VERMILION, linewidth=1.1)
    entries: list[Entry] = [
        (bars, counted(n_permutations, "permutation")),
        (ax.plot(x, theory.pdf(x), **_NULL)[0], name),
        (outline, "Observed"),
    ]
    if log:
        half_a_count = 0.5 / (max(total, 1) * (edges[1] - edges[0]))
        ax.set(ylim=(half_a_count, 2 * max(heights.max(), half_a_count, 0.5)), yscale="log")
    else:
        ax.set_ylim(bottom=0)
    direction = f" ({literal(observed.direction)})" * (observed.df_numerator == 1)
    label_axes(ax, observed.test + direction, "Density")
    legend(ax, entries + _off_axis(tested.sum() - seen.sum(), "gene"), key_length=2)
    return ax
