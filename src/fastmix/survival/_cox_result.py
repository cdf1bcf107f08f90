"""What a fitted Cox model can report and predict."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastmix._core.covariates import Covariates, encode_like, rows_of
from fastmix._core.distributions import chi_square_tail, normal_margin
from fastmix._core.per_sample import Labels, as_labels
from fastmix._core.results import Result, frame, read_only
from fastmix._core.table import some_of
from fastmix._core.typing import Array, Data, Floats, Mask
from fastmix.survival._concordance import pair_counts, share_concordant
from fastmix.survival._curves import as_times
from fastmix.survival._likelihood import PartialLikelihood

if TYPE_CHECKING:
    import pandas as pd


class ChiSquare(NamedTuple):
    statistic: float
    df: int
    pvalue: float

    @classmethod
    def of(cls, statistic: float, df: int) -> "ChiSquare":
        return cls(float(statistic), df, float(chi_square_tail(statistic, df)))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class HazardRatios(Result):
    coef: Floats
    se: Floats

    @property
    def hazard_ratio(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.coef)

    def confidence_interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Wald's limits for each hazard ratio."""
        margin = normal_margin(level) * self.se
        with np.errstate(over="ignore"):
            return np.exp(self.coef - margin), np.exp(self.coef + margin)

    @cached_property
    def wald_pvalue(self) -> Floats:
        return read_only(chi_square_tail((self.coef / self.se) ** 2, 1))

    def _columns(self, pvalue: Floats, score_pvalue: Floats) -> dict[str, Any]:
        lower, upper = self.confidence_interval()
        ratios = {"hazard_ratio": self.hazard_ratio, "lower_95": lower, "upper_95": upper}
        tests = {"pvalue": pvalue, "wald_pvalue": self.wald_pvalue, "score_pvalue": score_pvalue}
        return {"coef": self.coef, "se": self.se, **ratios, **tests}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CoxResult(HazardRatios):
    """A fitted Cox model.

    Attributes
    ----------
    names, coef, se, hazard_ratio : (n_columns,) arrays
        A categorical covariate has a column "covariate[level]" for each level but the first.
    pvalue, wald_pvalue, score_pvalue : (n_columns,) arrays
        For each column given the others. `pvalue` is the likelihood ratio's.
    likelihood_ratio_test, wald_test, score_test : (statistic, df, pvalue)
        For the model as a whole.
    separated : (n_columns,) bool array
        Coefficients that are on their way to infinity. Only their Wald results are of no use.
    covariance, log_likelihood, concordance, converged
    """

    names: Array
    covariance: Floats
    separated: Mask
    converged: bool
    log_likelihood: float
    likelihood_ratio_test: ChiSquare
    wald_test: ChiSquare
    score_test: ChiSquare
    _likelihood: PartialLikelihood
    _covariates: Covariates
    _keys: list[Any]
    _strata: Labels | None

    def _test(self, columns: Array) -> tuple[ChiSquare, ChiSquare]:
        """The likelihood-ratio and score tests of some columns, given the rest."""
        order = np.append(np.setdiff1d(np.arange(len(self.coef)), columns), columns)
        fit = self._likelihood.joint(self._covariates.values[:, order], len(columns))
        gain = 2 * (fit.log_likelihood - fit.null_log_likelihood)
        return ChiSquare.of(gain, len(columns)), ChiSquare.of(fit.score_statistic, len(columns))

    @cached_property
    def _column_pvalues(self) -> Floats:
        tests = [self._test(np.array([j])) for j in range(len(self.coef))]
        return read_only(
            np.array([[test.pvalue for test in pair] for pair in tests]).reshape(-1, 2)
        )

    @property
    def pvalue(self) -> Floats:
        return self._column_pvalues[:, 0]

    @property
    def score_pvalue(self) -> Floats:
        return self._column_pvalues[:, 1]

    def test_term(self, name: Any) -> ChiSquare:
        """The likelihood-ratio test of one covariate, with all its levels, given the others."""
        terms = self._covariates.terms
        columns = np.flatnonzero([term.key == name for term in terms for _ in term.names])
        if len(columns) == 0:
            raise ValueError(f"{name!r} is not among the terms {some_of([t.key for t in terms])}.")
        return self._test(columns)[0]

    def _risk(self, columns: Floats) -> Floats:
        return np.einsum("ij,j->i", columns - self._covariates.values.mean(axis=0), self.coef)

    def _by_stratum(self) -> list[Mask]:
        if self._strata is None:
            return [np.ones(self._covariates.n_samples, bool)]
        return [self._strata.codes == k for k in range(len(self._strata.classes))]

    @cached_property
    def concordance(self) -> float:
        """On the training samples, so it is optimistic."""
        risk, follow_up = self._risk(self._covariates.values), self._likelihood.follow_up
        counts = [pair_counts(risk[rows], follow_up.of_rows(rows)) for rows in self._by_stratum()]
        return share_concordant(np.sum(counts, axis=0))

    def predict_risk(self, X: Data) -> Floats:
        """The log hazard ratio of each new sample, against the training samples' mean."""
        return self._risk(encode_like(self._covariates.terms, self._keys, X, "X"))

    def _baseline_hazard(self, rows: Mask, times: Floats) -> Floats:
        time, event = self._likelihood.follow_up.of_rows(rows)
        risk = np.exp(self._risk(self._covariates.values)[rows])
        distinct, place = np.unique(time, return_inverse=True)
        at_risk = np.bincount(place, risk)[::-1].cumsum()[::-1]
        dying = np.bincount(place, risk * event)
        deaths = np.bincount(place, event)
        when = np.sort(place[event])
        gone = (
            (np.arange(len(when)) - when.searchsorted(when)) / deaths[when] * self._likelihood.efron
        )
        hazard = np.append(0, np.cumsum(1 / (at_risk[when] - gone * dying[when])))
        return hazard[distinct[when].searchsorted(times, "right")]

    def predict_survival(self, X: Data, times: Data, *, strata: Data = None) -> Floats:
        """Each new sample's chance of being free of the event, shaped (samples, times)."""
        risk, times = self.predict_risk(X), as_times(times)
        if (strata is None) != (self._strata is None):
            raise ValueError("Give strata exactly if the model was fitted with them.")
        layer = np.zeros(len(risk), np.intp)
        if self._strata is not None:
            given = as_labels(strata, "strata", rows_of(X, "X"))
            layer = np.array([self._strata.position(s, "strata") for s in given.classes.tolist()])[
                given.codes
            ]
        hazards = np.array([self._baseline_hazard(rows, times) for rows in self._by_stratum()])
        return np.exp(-hazards[layer] * np.exp(risk.clip(max=700))[:, None])

    def to_frame(self) -> "pd.DataFrame":
        return frame(self._columns(self.pvalue, self.score_pvalue), self.names, "term")

    def _summary(self) -> str:
        follow_up, test = self._likelihood.follow_up, self.likelihood_ratio_test
        return f"{len(self.coef)} columns, {follow_up.event.sum()} events; p {test.pvalue:.3g}"
