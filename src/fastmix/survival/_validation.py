"""Cross-validated concordance."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmix._core.covariates import rows_of
from fastmix._core.finite import require_finite
from fastmix._core.folds import Split, as_splits, as_subjects
from fastmix._core.follow_up import follow_up_in
from fastmix._core.options import check_integer
from fastmix._core.per_sample import Labels, as_numbers
from fastmix._core.random import as_generator
from fastmix._core.resampler import Fold, Resampler, table_and_container
from fastmix._core.resampling import run_tasks
from fastmix._core.results import Result, frame
from fastmix._core.typing import Array, Codes, Data, Floats, Seed
from fastmix.survival._concordance import over_folds, pair_counts, share_concordant
from fastmix.survival._risk_models import ComponentRiskModel, by_event

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ConcordanceEstimate(Result):
    """`concordance` compares samples of the same fold. `risk` is each one's mean held-out risk."""

    concordance: float
    risk: Floats

    def to_frame(self) -> "pd.DataFrame":
        return frame({"risk": self.risk}, None, "sample")

    def _summary(self) -> str:
        return f"{self.concordance:.3f}"


def _held_out_risk(
    resampler: Resampler,
    records: Array,
    labels: Labels,
    subjects: Codes | None,
    splits: list[Split],
    number: int,
    stream: "np.random.Generator",
) -> Floats:
    train, test = splits[number]
    fold = Fold(labels, train, test, None if subjects is None else subjects[train], None, stream)
    model = resampler.unfitted(fold).fit(resampler.rows(train), records[train])
    risk = np.asarray(model.predict(resampler.rows(test)))
    return as_numbers(risk, f"The predicted risk of fold {number}", rows_of(test, "test"))


def estimate_concordance(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    cv: Any = 5,
    n_repeats: int = 1,
    groups: Data = None,
    rng: Seed = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
) -> ConcordanceEstimate:
    """The held-out concordance of a risk model, with its screen and tuning redone in each fold.

    `estimator` is fitted to scikit-survival's form of `y`, and its `predict` gives risks. The other
    parameters are those of `validation.estimate_error`.
    """
    (table, container), generator = table_and_container(estimator, X), as_generator(rng)
    if isinstance(estimator, ComponentRiskModel):
        require_finite(table)  # a fold would number the rows in its own way
    follow_up, subjects = follow_up_in(y, table), as_subjects(groups, table)
    labels = by_event(follow_up)
    records = np.empty(len(table.values), [("event", bool), ("time", float)])
    records["event"], records["time"] = follow_up.event, follow_up.time
    splits = [
        s
        for _ in range(check_integer("n_repeats", n_repeats))
        for s in as_splits(cv, table, labels, generator, subjects)
    ]

    held_out_risk = partial(
        _held_out_risk, Resampler(estimator, table, container), records, labels, subjects, splits
    )
    risks = run_tasks(held_out_risk, len(splits), generator, n_threads, progress, "folds", executor)
    pairs = [
        pair_counts(risk, follow_up.of_rows(test))
        for risk, (_, test) in zip(risks, splits, strict=True)
    ]
    rows = np.concatenate([test for _, test in splits])
    times_tested = np.bincount(rows, minlength=len(records))
    total = np.bincount(rows, np.concatenate(risks), len(records))
    return ConcordanceEstimate(
        concordance=share_concordant(over_folds(pairs)),
        risk=total / np.where(times_tested, times_tested, np.nan),
    )
