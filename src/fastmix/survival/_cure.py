"""The Weibull long-term survivor model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastmix._core.covariates import Term, as_covariates, encode_like, rows_of
from fastmix._core.distributions import chi_square_tail, normal_margin
from fastmix._core.exceptions import ConvergenceWarning, warn
from fastmix._core.follow_up import as_follow_up
from fastmix._core.results import Result, frame
from fastmix._core.typing import Array, Data, Floats
from fastmix.survival._curves import as_times
from fastmix.survival._likelihood import standardise

if TYPE_CHECKING:
    import pandas as pd

_MOST_STEPS = 200
_RUNAWAY_STEP = 0.1


def _logistic(x: Floats) -> Floats:
    from scipy.special import expit

    return expit(x)


class Likelihood(NamedTuple):
    """Parameters are log scale, log shape, and the coefficients of the log odds of cure."""

    log_time: Floats
    event: Floats
    design: Floats  # (coefficients, samples)

    def evaluate(self, parameters: Floats) -> tuple[float, Floats, Floats]:
        """The log-likelihood, its gradient and the information, the last by Louis's identity."""
        shape, event = np.exp(parameters[1]), self.event
        z = np.minimum(shape * (self.log_time - parameters[0]), 100)
        hazard, odds = np.exp(z), np.exp((parameters[2:] @ self.design).clip(-300, 300))
        # `mixed` is odds + S for the censored, and 1 for an event, whose density is added apart.
        unfailed = np.exp(-hazard.clip(max=600) * (1 - event))
        mixed = unfailed + odds * (1 - event)
        total = np.log(mixed / (1 + odds)).sum() + event @ (
            parameters[1] + z - hazard - self.log_time
        )
        # The posterior of not being cured, and the expected events that go with it.
        uncured, cure = unfailed / mixed, odds / (1 + odds)
        expected = uncured * hazard
        excess = event - expected
        gradient = np.append(
            [-shape * excess.sum(), event.sum() + z @ excess], self.design @ (1 - uncured - cure)
        )
        slopes = np.vstack([shape * hazard, -z * hazard, -self.design])
        information = -(slopes * (uncured * (1 - uncured))) @ slopes.T
        information[2:, 2:] += (self.design * (cure * (1 - cure))) @ self.design.T
        cross = shape * (excess.sum() - z @ expected)
        information[:2, :2] += [
            [shape**2 * expected.sum(), cross],
            [cross, z * z @ expected - z @ excess],
        ]
        return float(total), gradient, information

    def maximise(self, parameters: Floats) -> tuple[float, Floats, Floats, Floats]:
        """The log-likelihood, parameters, covariance, and the last step wanted."""
        total, gradient, information = self.evaluate(parameters)
        for _ in range(_MOST_STEPS):
            sizes, axes = np.linalg.eigh(information)
            covariance = axes / np.maximum(np.abs(sizes), 1e-13) @ axes.T
            step = covariance @ gradient
            if step @ gradient < 1e-11:
                break
            length = min(1.0, 2 / np.abs(step).max())
            while (trial := self.evaluate(parameters + length * step))[0] < total and length > 1e-9:
                length /= 4
            parameters, (total, gradient, information) = parameters + length * step, trial
        return total, parameters, covariance, step


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CureResult(Result):
    """``S(t) = cure + (1 - cure) exp(-(t / scale)^shape)``

    Attributes
    ----------
    cure_fraction, shape, scale : float
        With covariates, `cure_fraction` is the mean over the samples.
    cure_fraction_se, shape_se, scale_se : float
    names, coef, se : arrays
        The intercept and covariates, on the log odds of cure.
    log_likelihood : float
    converged : bool
        False if the odds of cure run off to zero or infinity, for all samples or for some.
    """

    cure_fraction: float
    shape: float
    scale: float
    cure_fraction_se: float
    shape_se: float
    scale_se: float
    names: Array
    coef: Floats
    se: Floats
    log_likelihood: float
    converged: bool
    _terms: list[Term]

    def predict_cure(self, covariates: Data = None) -> Floats:
        """The chance of cure for each row of covariates; one value if the model has none."""
        if not self._terms:
            return np.array([self.cure_fraction])
        columns = encode_like(
            self._terms, [term.key for term in self._terms], covariates, "covariates"
        )
        return _logistic(self.coef[0] + columns @ self.coef[1:])

    def predict_survival(self, times: Data, covariates: Data = None) -> Floats:
        """Shaped (rows of covariates, times)."""
        cure = self.predict_cure(covariates)[:, None]
        return cure + (1 - cure) * np.exp(-((as_times(times) / self.scale) ** self.shape))

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """Limits are Wald's, on the log odds of cure and on the logs of shape and scale."""
        estimate = np.append([self.cure_fraction, self.shape, self.scale], self.coef)
        se = np.append([self.cure_fraction_se, self.shape_se, self.scale_se], self.se)
        margins = np.array([[-1], [1]]) * normal_margin(level) * se
        limits, cure = estimate + margins, min(max(self.cure_fraction, 1e-100), 1 - 1e-16)
        limits[:, 0] = _logistic(np.log(cure / (1 - cure)) + margins[:, 0] / (cure * (1 - cure)))
        limits[:, 1:3] = estimate[1:3] * np.exp((margins[:, 1:3] / estimate[1:3]).clip(max=300))
        columns: dict[str, Any] = {
            "estimate": estimate,
            "se": se,
            "lower": limits[0],
            "upper": limits[1],
        }
        columns["wald_pvalue"] = np.append(
            [np.nan] * 3, chi_square_tail((self.coef / self.se) ** 2, 1)
        )
        return frame(columns, ["cure_fraction", "shape", "scale", *self.names], "parameter")

    def _summary(self) -> str:
        return f"cure {self.cure_fraction:.3f}, shape {self.shape:.3f}, scale {self.scale:.4g}"


def cure_model(time: Data, event: Data, covariates: Data = None) -> CureResult:
    """Fit a mixture of cured patients and Weibull survival, by maximum likelihood.

    The cure fraction is well determined only if follow-up outlasts nearly all events.

    Parameters
    ----------
    time, event : (n_samples,) arrays
    covariates : array, frame, dict of columns or None
        They act on the log odds of cure.

    Examples
    --------
    >>> cure_model([1, 2, 3, 4, 5, 10, 10, 10], [1, 1, 1, 1, 1, 0, 0, 0])
    <CureResult: cure 0.375, shape 2.294, scale 3.394>
    """
    table = rows_of(time, "time")
    (times, events), given = as_follow_up(time, event, table), as_covariates(covariates, table)
    if times[events].min() == 0:
        raise ValueError(
            "A Weibull model cannot have an event at time 0. Give it a small positive time."
        )
    if np.ptp(times[events]) == 0:
        raise ValueError("The Weibull shape needs events at two or more different times.")
    kept, columns = times > 0, given.values
    standard, scale = standardise(columns)
    design = np.column_stack([np.ones(len(times)), standard])
    if columns.size and np.linalg.matrix_rank(design[kept]) < design.shape[1]:
        raise ValueError("One of covariates is constant, or is determined by the others. Drop it.")
    log_time = np.log(times[kept])
    likelihood = Likelihood(log_time, events[kept].astype(np.float64), design[kept].T.copy())
    logs = log_time[events[kept]]
    # The censored may be cured, or only slow; the likelihood can have a peak for each.
    share, rest = (np.sum(~events) + 0.5) / (len(events) + 1), [0] * len(scale)
    starts = [
        [
            logs.mean() + 0.45 * logs.std(),
            np.log(1.28 / logs.std()),
            np.log(share / (1 - share)),
            *rest,
        ],
        [np.log(times.sum() / events.sum()), 0, -2, *rest],
    ]
    total, parameters, covariance, step = max(
        (likelihood.maximise(np.array(s)) for s in starts), key=lambda fit: fit[0]
    )
    converged = bool(np.abs(step).max() < _RUNAWAY_STEP)
    if not converged:
        warn(
            "The cure fraction runs off to 0 or 1, so these data do not determine it.",
            ConvergenceWarning,
        )

    cure = _logistic(design @ parameters[2:])
    slope = cure * (1 - cure) @ design / len(cure)
    to_units = np.diag(np.append(1, 1 / scale))
    to_units[0, 1:] = -columns.mean(axis=0) / scale
    sizes = np.exp(parameters[:2])
    errors = sizes * np.sqrt(covariance.diagonal()[:2])
    return CureResult(
        cure_fraction=float(cure.mean()),
        shape=float(sizes[1]),
        scale=float(sizes[0]),
        cure_fraction_se=float(np.sqrt(slope @ covariance[2:, 2:] @ slope)),
        shape_se=float(errors[1]),
        scale_se=float(errors[0]),
        names=np.array(["intercept", *given.names], dtype=object),
        coef=to_units @ parameters[2:],
        se=np.sqrt((to_units @ covariance[2:, 2:] @ to_units.T).diagonal()),
        log_likelihood=total,
        converged=converged,
        _terms=given.terms,
    )
