"""Kaplan-Meier curves, with numbers at risk and cure models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fastmix._core.options import check_flag
from fastmix._core.table import as_floats
from fastmix._core.typing import Data, Floats
from fastmix.plot._inputs import wrong_type
from fastmix.plot._layout import Entry, axes_for, legend, reserve, room
from fastmix.plot._style import DARK, DENSE, Style, points, styles
from fastmix.plot._text import font_size, label_axes, note, pvalue_text, width_of
from fastmix.survival import ClusterPrognosis, CureResult, KaplanMeierResult, LogRankResult

_MOST_BANDS = 3  # more than this blur into one
_CURE_LINE: dict[str, Any] = {"linewidth": 0.8, "linestyle": "-"}


def _cure_curves(
    cure: CureResult | Sequence[CureResult], covariates: Data, n_groups: int, times: Floats
) -> tuple[Floats, Floats]:
    """The cure fractions and survival curves: one for each group, or one for all."""
    models = list(cure) if isinstance(cure, (list, tuple)) else [cure]
    fractions, curves = [], []
    for model in models:
        if not isinstance(model, CureResult):
            raise wrong_type("cure", model, "the result of cure_model, or a list of them")
        if (covariates is None) != (len(model.names) == 1):
            raise ValueError(
                "Give cure_covariates, with a row for each group, exactly when the cure model has "
                "covariates."
            )
        fractions += list(model.predict_cure(covariates))
        curves += list(model.predict_survival(times, covariates))
    if len(curves) not in (1, n_groups):
        raise ValueError(
            f"cure gives {len(curves)} curves, but there are {n_groups} groups. Give one for each "
            "group, or one for all."
        )
    return np.array(fractions), np.array(curves)


def _draw_curve(ax: Axes, curve: Any, look: Style, has_band: bool) -> Line2D:
    time, is_dense = np.append(0, curve.time), len(curve.time) > DENSE
    if has_band:
        # The limits are NaN once the curve is at zero, but the band must run up to that time.
        lower, upper = (np.append(1, np.nan_to_num(limit)) for limit in (curve.lower, curve.upper))
        ax.fill_between(
            time,
            lower,
            upper,
            step="post",
            color=look.colour,
            alpha=0.13,
            lw=0,
            rasterized=is_dense,
        )
    censored = curve.n_censored > 0
    points(
        ax, curve.time[censored], curve.survival[censored], look.colour, "|", 5, markeredgewidth=0.8
    )
    return ax.step(time, np.append(1, curve.survival), where="post", **look.line, linewidth=1.6)[0]


def _draw_numbers_at_risk(
    ax: Axes, result: KaplanMeierResult, looks: list[Style], times: Floats
) -> None:
    size, counts = font_size(), result.at_risk(times)
    groups, pitch = result.groups.tolist(), 1.35 * size
    below_label = 2.4 * font_size("medium") + 16
    reserve(ax, "bottom", below_label + pitch * (len(groups) + 0.6))
    indent = width_of([f"{counts.max():,}"], size) / 2 + 7
    note(
        ax, "Number at risk", (0, 0), "axes fraction", (0, -below_label), va="center", weight="bold"
    )
    for k, (group, look, row) in enumerate(zip(groups, looks, counts, strict=True)):
        drop = -below_label - pitch * (k + 1)
        if len(groups) > 1:
            place = {"ha": "right", "va": "center", "color": look.colour}
            note(ax, group, (0, 0), "axes fraction", (-indent, drop), **place)
        for time, count in zip(times, row, strict=True):
            note(
                ax,
                f"{count:,}",
                (time, 0),
                ("data", "axes fraction"),
                (0, drop),
                ha="center",
                va="center",
            )
    reserve(ax, "left", indent + width_of(groups, size) * (len(groups) > 1))


def kaplan_meier(
    result: KaplanMeierResult | ClusterPrognosis,
    *,
    logrank: LogRankResult | None = None,
    cure: CureResult | Sequence[CureResult] | None = None,
    cure_covariates: Data = None,
    interval: bool | None = None,
    at_risk: bool = True,
    times: Data = None,
    ax: Axes | None = None,
) -> Axes:
    """Survival curves, with a tick at each censoring and the numbers at risk below.

    Parameters
    ----------
    result : result of kaplan_meier or cluster_prognosis
    logrank : result of logrank, or None
        Its p-value goes in the legend. A result of `cluster_prognosis` brings its own.
    cure : result of cure_model, list of them, or None
        Drawn as thin smooth curves: one for all, or one for each group in the order of `groups`.
    cure_covariates : array, frame, dict of columns or None
        For a cure model that has covariates: a row for each group.
    interval : bool or None
        Shade the confidence intervals. None does so for up to three groups.
    at_risk : bool
    times : list of float or None
        The ticks of the time axis, at which the numbers at risk are given.
    ax : Axes or None

    Returns
    -------
    Axes
        The curves. Name the unit of time with its `set_xlabel`.
    """
    if isinstance(result, ClusterPrognosis):
        logrank = result.logrank if logrank is None else logrank
        result = result.curves
    if not isinstance(result, KaplanMeierResult):
        raise wrong_type(
            "result", result, "the result of survival.kaplan_meier or cluster_prognosis"
        )
    if not (logrank is None or isinstance(logrank, LogRankResult)):
        raise wrong_type("logrank", logrank, "the result of fastmix.survival.logrank")
    groups, looks = result.groups.tolist(), styles(len(result.groups), "result")
    has_band = len(groups) <= _MOST_BANDS if interval is None else check_flag("interval", interval)
    at_risk, last = check_flag("at_risk", at_risk), max(c.time[-1] for c in result.curves) or 1.0
    if times is not None:
        times = np.unique(as_floats(times, "times"))
        if not (len(times) and (np.isfinite(times) & (times >= 0)).all()):
            raise ValueError("times must be a list of finite, non-negative numbers.")
    grid = np.linspace(0, last, 300)
    fractions, fitted = np.empty((2, 0))
    if cure is not None:
        fractions, fitted = _cure_curves(cure, cure_covariates, len(groups), grid)

    ax = axes_for(ax, 5.2, 3.9 + 0.17 * (len(groups) + 1) * at_risk)
    entries: list[Entry] = [
        (_draw_curve(ax, curve, look, has_band), group)
        for curve, look, group in zip(result.curves, looks, groups, strict=True)
    ]
    if len(groups) == 1 and groups[0] == "all":
        entries = [(entries[0][0], "Kaplan-Meier")] if cure is not None else []
    for fraction, curve, look, group in zip(fractions, fitted, looks, groups, strict=False):
        is_shared = len(fitted) == 1
        (line,) = ax.plot(grid, curve, color=DARK if is_shared else look.colour, **_CURE_LINE)
        entries.append(
            (line, f"{'Cure model' if is_shared else f'{group}, model'}: {fraction:.0%} cured")
        )
    if logrank is not None:
        p = pvalue_text(logrank.pvalue)
        entries.append((None, "Log-rank p " + (p.replace("<", "< ") if "<" in p else f"= {p}")))
    if times is None:
        n_steps = int(np.clip(room(ax)[0] / 40, 2, 8))
        times = np.asarray(MaxNLocator(n_steps, steps=[1, 2, 2.5, 5, 10]).tick_values(0, last))
        times = times[(times >= 0) & (times <= last)]
    ax.set_xticks(times)
    ax.set(xlim=(0, 1.03 * max(last, times[-1])), ylim=(0, 1.03))
    label_axes(ax, "Time", "Survival probability")
    if at_risk:
        _draw_numbers_at_risk(ax, result, looks, times)
    legend(ax, entries, key_length=2.2)
    return ax
