"""Survival times and events."""

from typing import NamedTuple

import numpy as np

from fastmix._core.per_sample import as_numbers, lined_up
from fastmix._core.table import Table, some_of
from fastmix._core.typing import Data, Floats, Indices, Mask

_ROUNDING = 1e-10


class FollowUp(NamedTuple):
    time: Floats
    event: Mask

    def of_rows(self, rows: Indices | Mask) -> "FollowUp":
        return FollowUp(self.time[rows], self.event[rows])

    def residuals(self) -> Floats:
        """Events less the Nelson-Aalen hazard so far. These are also the log-rank scores."""
        _, place, leaving = np.unique(self.time, return_inverse=True, return_counts=True)
        hazard = np.bincount(place, self.event) / leaving[::-1].cumsum()[::-1]
        return self.event - hazard.cumsum()[place]


def _with_ties_restored(times: Floats) -> Floats:
    """Times that were found by subtraction can differ by rounding alone."""
    ascending = np.sort(times)
    steps = ascending[1:] - ascending[:-1]
    is_step = steps > _ROUNDING * ascending[1:]
    if np.count_nonzero(is_step) == np.count_nonzero(steps):
        return times
    distinct = ascending[np.append(True, is_step)]
    return distinct[distinct.searchsorted(times, "right") - 1]


def as_follow_up(time: Data, event: Data, table: Table, needs_event: bool = True) -> FollowUp:
    times = as_numbers(time, "time", table)
    if times.min() < 0:
        raise ValueError(
            f"time is negative at position {times.argmin()}. Count it from the start of follow-up."
        )
    advice = "event must be True or 1 for an event, and False or 0 for censoring"
    try:
        events = as_numbers(event, "event", table)
    except ValueError as error:
        raise ValueError(f"{advice}. {error}") from None
    if ((events != 0) & (events != 1)).any():
        raise ValueError(f"{advice}; it has the values {some_of(np.unique(events))}. Recode it.")
    if needs_event and not events.any():
        raise ValueError(
            "There are no events: every time is censored. Is event coded the wrong way round?"
        )
    return FollowUp(_with_ties_restored(times), events == 1)


def follow_up_in(y: Data, table: Table) -> FollowUp:
    """From two columns, time and event, or from scikit-survival's (event, time) records."""
    if y is None:
        raise ValueError("A survival model requires y to be passed, but the target y is None.")
    y = lined_up(y, "y", table)
    fields = getattr(getattr(y, "dtype", None), "names", None)
    columns = [y[name] for name in fields or getattr(y, "columns", ())] or list(np.asarray(y).T)
    if len(columns) != 2 or np.ndim(columns[0]) != 1:
        raise ValueError("A survival y must have two columns, time and then event.")
    # Names or types say which is which where they can.
    names = [str(name).lower() for name in fields or getattr(y, "columns", "..")]
    if np.asarray(columns[0]).dtype == bool or names[1] == "time" or names[0] == "event":
        columns.reverse()
    return as_follow_up(columns[0], columns[1], Table(table.values))
