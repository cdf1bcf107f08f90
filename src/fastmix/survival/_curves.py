"""Kaplan-Meier curves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastmix._core.covariates import rows_of
from fastmix._core.distributions import normal_margin
from fastmix._core.follow_up import FollowUp, as_follow_up
from fastmix._core.options import check_number
from fastmix._core.per_sample import as_contrast
from fastmix._core.results import Result, frame, read_only
from fastmix._core.table import as_floats
from fastmix._core.typing import Array, Data, Floats, Indices

if TYPE_CHECKING:
    import pandas as pd


def as_times(times: Data) -> Floats:
    values = np.atleast_1d(as_floats(times, "times"))
    if values.ndim != 1 or not (values >= 0).all():
        raise ValueError("times must be a list of non-negative numbers.")
    return values


class Curve(NamedTuple):
    """One entry for each distinct time. Limits are NaN once the curve has reached zero."""

    time: Floats
    n_at_risk: Indices
    n_events: Indices
    n_censored: Indices
    survival: Floats
    standard_error: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, follow_up: FollowUp, margin: float) -> "Curve":
        ordered = np.sort(follow_up.time)
        firsts = np.flatnonzero(np.append(True, ordered[1:] > ordered[:-1]))
        time, at_risk = ordered[firsts], len(ordered) - firsts
        events = np.diff(
            np.sort(follow_up.time[follow_up.event]).searchsorted(time, "right"), prepend=0
        )
        survival = np.cumprod(1 - events / at_risk)
        # Greenwood's variance of log S, which the interval is built on.
        spread = np.sqrt(
            np.cumsum(events / np.where(at_risk > events, at_risk * (at_risk - events), np.nan))
        )
        factor = np.exp(margin * spread)
        censored = at_risk - np.append(at_risk[1:], 0) - events
        columns = (
            time,
            at_risk,
            events,
            censored,
            survival,
            survival * spread,
            survival / factor,
            np.minimum(survival * factor, 1),
        )
        return cls(*map(read_only, columns))

    def halfway(self, values: Floats) -> float:
        """When `values` reach a half: the middle of a stretch exactly there, and inf if never."""
        at, past = self.time[values <= 0.5 + 1e-10], self.time[values < 0.5 - 1e-10]
        if len(at) == 0:
            return np.inf
        return float((at[0] + past[0]) / 2 if len(past) else at[0])

    def restricted_mean(self, horizon: float) -> tuple[float, float]:
        kept = self.time <= horizon
        areas = np.diff([0, *self.time[kept], horizon]) * np.append(1, self.survival[kept])
        later = areas[::-1].cumsum()[-2::-1]
        events = self.n_events[kept]
        at_risk = self.n_at_risk[kept]
        variance = np.sum(later**2 * events / (at_risk * np.maximum(at_risk - events, 1.0)))
        return float(areas.sum()), float(np.sqrt(variance))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class KaplanMeierResult(Result):
    """A curve for each group. Summaries have an entry for each of `groups`.

    Attributes
    ----------
    groups : array
        ["all"] if there was no `by`.
    curves : tuple of named tuples
        With `time`, `n_at_risk`, `n_events`, `n_censored`, `survival`, `standard_error`, `lower`
        and `upper`.
    median : (n_groups,) array
        Infinite if the curve stays above a half.
    median_interval : (n_groups, 2) array
    """

    groups: Array
    curves: tuple[Curve, ...]
    median: Floats
    median_interval: Floats

    def survival_at(self, times: Data) -> Floats:
        """Shaped (groups, times). A curve keeps its last value past its last time."""
        return np.array(
            [
                np.append(1, c.survival)[c.time.searchsorted(as_times(times), "right")]
                for c in self.curves
            ]
        )

    def at_risk(self, times: Data) -> Indices:
        """The numbers still followed just before these times, shaped (groups, times)."""
        return np.array(
            [np.append(c.n_at_risk, 0)[c.time.searchsorted(as_times(times))] for c in self.curves]
        )

    def restricted_mean(self, horizon: float) -> tuple[Floats, Floats]:
        """The mean survival up to `horizon` in each group, and its standard error."""
        mean, error = np.transpose(
            [c.restricted_mean(check_number("horizon", horizon)) for c in self.curves]
        )
        return mean, error

    def to_frame(self) -> "pd.DataFrame":
        """A row for each group and distinct time."""
        columns: dict[str, Any] = {"group": self.groups.repeat([len(c.time) for c in self.curves])}
        return frame(
            columns
            | dict(
                zip(Curve._fields, map(np.concatenate, zip(*self.curves, strict=True)), strict=True)
            )
        )

    def _summary(self) -> str:
        shown = zip(self.groups.tolist()[:4], self.curves, self.median, strict=False)
        return "; ".join(
            f"{name}: {c.n_events.sum()}/{c.n_at_risk[0]} events, median {m:.3g}"
            for name, c, m in shown
        )


def kaplan_meier(
    time: Data, event: Data, by: Data = None, *, level: float = 0.95
) -> KaplanMeierResult:
    """Kaplan-Meier curves, with Greenwood's intervals on the log scale.

    Parameters
    ----------
    time : (n_samples,) array
    event : (n_samples,) array
        True or 1 for an event, and False or 0 for censoring.
    by : (n_samples,) labels or None

    Examples
    --------
    >>> kaplan_meier([1, 2, 3, 4], [1, 0, 1, 1]).survival_at([1, 3]).tolist()
    [[0.75, 0.375]]
    """
    table, margin = rows_of(time, "time"), normal_margin(level)
    follow_up, groups = as_follow_up(time, event, table, needs_event=False), np.array(["all"])
    parts = [follow_up]
    if by is not None:
        groups, codes = as_contrast(by, "by", table)
        parts = [follow_up.of_rows(codes == k) for k in range(len(groups))]
    curves = tuple(Curve.of(part, margin) for part in parts)
    return KaplanMeierResult(
        groups=groups,
        curves=curves,
        median=np.array([c.halfway(c.survival) for c in curves]),
        median_interval=np.array([(c.halfway(c.lower), c.halfway(c.upper)) for c in curves]),
    )
