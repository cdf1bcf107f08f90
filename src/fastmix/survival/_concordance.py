"""Harrell's concordance."""

from typing import Any

import numpy as np

from fastmix._core.covariates import rows_of
from fastmix._core.follow_up import FollowUp, as_follow_up
from fastmix._core.per_sample import as_numbers
from fastmix._core.typing import Data, Floats
from fastmix._kernels.concordance import count_pairs


def pair_counts(risk: Floats, follow_up: FollowUp) -> Floats:
    """The concordant and the comparable pairs, for each row of risks. Strata or folds add up."""
    by_event = np.append(np.flatnonzero(~follow_up.event), np.flatnonzero(follow_up.event))
    order = by_event[np.argsort(-follow_up.time[by_event], kind="stable")]
    (time, event), risks = follow_up.of_rows(order), np.atleast_2d(risk).take(order, axis=1)
    counts = np.empty((len(risks), 2))
    count_pairs(time, event.view(np.int8), risks, risks.argsort(), counts)
    return counts if risk.ndim == 2 else counts[0]


def share_concordant(counts: Floats) -> float:
    """With no comparable pair there is no evidence either way."""
    return float(counts[0] / counts[1]) if counts[1] else 0.5


def over_folds(counts: Any) -> Floats:
    totals = np.sum(counts, axis=0)
    if not totals[..., 1].all():
        raise ValueError(
            "No fold holds out an event beside a later sample, so nothing can be ranked. "
            "Use fewer folds in cv."
        )
    return totals


def concordance(risk: Data, time: Data, event: Data) -> float:
    """The share of comparable pairs in which the higher risk has the earlier event.

    Ties in risk count as a half. Censoring at the time of an event counts as later.
    """
    table = rows_of(time, "time")
    return share_concordant(
        pair_counts(as_numbers(risk, "risk", table), as_follow_up(time, event, table))
    )
