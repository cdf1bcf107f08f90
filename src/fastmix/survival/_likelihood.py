"""The Cox partial likelihood of one outcome, maximised by the kernel."""

from typing import NamedTuple

import numpy as np

from fastmix._core.finite import require_squarable
from fastmix._core.follow_up import FollowUp
from fastmix._core.options import check_choice
from fastmix._core.threads import interruptibly
from fastmix._core.typing import Array, Codes, Floats, Mask
from fastmix._kernels import cox as kernel
from fastmix._kernels.matrix import Matrix

_RUNAWAY_STEP = 1e-3  # in standard deviations of a covariate; at a true maximum, far less


class Fits(NamedTuple):
    """One model for each feature, which comes after the shared covariates."""

    summary: Floats  # the kernel's rows
    coefficients: Floats  # (k + 1, features), for standardised columns
    is_infinite: Mask  # likewise


class Joint(NamedTuple):
    """One model of some columns, in their own units."""

    coefficients: Floats
    information: Floats  # of the standardised columns
    scale: Floats
    is_infinite: Mask
    null_log_likelihood: float
    log_likelihood: float
    score_statistic: float


def standardise(columns: Floats) -> tuple[Floats, Floats]:
    """A constant column becomes zeros, with a scale of 1."""
    centred = columns - columns[0]
    extent = np.abs(centred).max(axis=0)
    require_squarable(extent)
    extent[extent == 0] = 1
    centred /= extent
    centred -= centred.mean(axis=0)
    deviation = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))
    deviation[deviation == 0] = 1
    return centred / deviation, extent * deviation


class PartialLikelihood:
    def __init__(
        self, follow_up: FollowUp, strata: Codes | None = None, ties: str = "efron"
    ) -> None:
        self.follow_up, self.strata = follow_up, strata
        self.efron = check_choice("ties", ties, ("efron", "breslow")) == "efron"
        self.order = np.argsort(-follow_up.time)
        starts = np.zeros(len(self.order) + 1, bool)
        if strata is not None:
            self.order = self.order[strata[self.order].argsort(kind="stable")]
            starts[1:-1] = np.diff(strata[self.order]) != 0
        starts[[0, -1]] = True
        ends = starts[1:] | np.append(np.diff(follow_up.time[self.order]) != 0, True)
        flags = follow_up.event[self.order] * kernel.EVENT + ends * kernel.ENDS_TIES
        self._flags = (flags + starts[:-1] * kernel.STARTS_STRATUM).astype(np.int8)

    def each(
        self,
        features: Array,
        shared: Floats,
        start: Floats,
        n_tested: int = 1,
        scores_only: bool = False,
        information: Floats | None = None,
    ) -> Fits | None:
        """`shared` is standardised and in `order`. None if a feature has an infinity."""
        summary = np.empty((kernel.N_SUMMARIES, features.shape[1]))
        both = np.empty((2, len(start), features.shape[1]))
        arguments = self.order, self._flags, shared, start, n_tested, self.efron, scores_only
        if kernel.fit(Matrix(features), *arguments, summary, both, information):
            return None
        return Fits(summary, both[0], np.abs(both[1]) > _RUNAWAY_STEP)

    def joint(
        self, columns: Floats, n_tested: int | None = None, stay_at_null: bool = False
    ) -> Joint:
        """The null model leaves out the last `n_tested` columns; by default, all."""
        if columns.shape[1] == 0:
            fit = self.joint(np.zeros((len(columns), 1)))
            return fit._replace(
                coefficients=np.empty(0),
                information=np.empty((0, 0)),
                scale=np.empty(0),
                is_infinite=np.empty(0, bool),
            )
        standard, scale = standardise(columns)
        size, shared = len(scale), np.ascontiguousarray(standard[self.order, :-1])
        lower = np.zeros((size, size))
        arguments = standard[:, -1:], shared, np.zeros(size), n_tested or size, stay_at_null, lower
        fits = interruptibly(10 * standard.size * (size + 20), self.each, *arguments)
        assert fits is not None
        totals = fits.summary[
            [kernel.NULL_LOG_LIKELIHOOD, kernel.LOG_LIKELIHOOD, kernel.SCORE_STATISTIC], 0
        ]
        return Joint(
            fits.coefficients[:, 0] / scale,
            lower + lower.T - np.diag(lower.diagonal()),
            scale,
            fits.is_infinite[:, 0],
            *totals.tolist(),
        )
