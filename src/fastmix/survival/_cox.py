"""The Cox proportional hazards model."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastmix._core.covariates import Covariates, as_covariates, encode_like, rows_of
from fastmix._core.exceptions import ConvergenceWarning, warn
from fastmix._core.follow_up import as_follow_up
from fastmix._core.limits import require_memory
from fastmix._core.options import check_choice
from fastmix._core.per_sample import Labels, as_labels
from fastmix._core.results import Result, frame, read_only
from fastmix._core.table import some_of
from fastmix._core.threads import checkpoint
from fastmix._core.typing import Array, Data, Floats, Mask
from fastmix.survival._concordance import pair_counts, share_concordant
from fastmix.survival._curves import as_times
from fastmix.survival._distributions import chi_square_tail, normal_margin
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


def _choose_terms(
    likelihood: PartialLikelihood, covariates: Covariates, direction: str
) -> Covariates:
    """Add or drop whichever whole term lowers AIC most, until none does."""
    everything = frozenset(range(len(covariates.terms)))

    def aic(chosen: frozenset[int]) -> float:
        checkpoint()
        columns = covariates.subset(sorted(chosen)).values
        return 2 * columns.shape[1] - 2 * likelihood.joint(columns).log_likelihood

    chosen = frozenset() if direction == "forward" else everything
    best = aic(chosen)
    while True:
        movable = {"forward": everything - chosen, "backward": chosen, "both": everything}[
            direction
        ]
        score, term = min(((aic(chosen ^ {term}), term) for term in movable), default=(best, 0))
        if score >= best - 1e-9:
            return covariates.subset(sorted(chosen))
        best, chosen = score, chosen ^ {term}


def _refuse_aliased(likelihood: PartialLikelihood, covariates: Covariates) -> None:
    """A column that the others determine, within the risk sets, has no information of its own."""
    information = likelihood.joint(covariates.values, stay_at_null=True).information
    for j, name in enumerate(covariates.names):
        if not information[j, j] > 1e-11 * covariates.n_samples:
            raise ValueError(
                f"The effect of {name} cannot be estimated: it is constant among those at risk, or "
                "is determined by earlier columns or the strata. Drop it."
            )
        information -= np.outer(information[j], information[j] / information[j, j])


def fit_cox(
    likelihood: PartialLikelihood, covariates: Covariates, keys: list[Any], strata: Labels | None
) -> CoxResult:
    _refuse_aliased(likelihood, covariates)
    fit, names = likelihood.joint(covariates.values), np.array(covariates.names, dtype=object)
    if fit.is_infinite.any():
        warn(
            f"The coefficient(s) of {some_of(names[fit.is_infinite])} are on their way to "
            "infinity, since they separate the events. Use the likelihood-ratio p-values.",
            ConvergenceWarning,
        )
    sizes, axes = np.linalg.eigh(fit.information)
    root = axes / np.sqrt(sizes.clip(1e-14))
    standard, df = fit.coefficients * fit.scale, len(names)
    with np.errstate(over="ignore"):
        covariance = root @ root.T / fit.scale / fit.scale[:, None]
    return CoxResult(
        names=names,
        coef=fit.coefficients,
        se=np.sqrt(np.sum(root**2, axis=1)) / fit.scale,
        covariance=covariance,
        separated=fit.is_infinite,
        converged=not fit.is_infinite.any(),
        log_likelihood=fit.log_likelihood,
        likelihood_ratio_test=ChiSquare.of(2 * (fit.log_likelihood - fit.null_log_likelihood), df),
        wald_test=ChiSquare.of(float(standard @ fit.information @ standard), df),
        score_test=ChiSquare.of(fit.score_statistic, df),
        _likelihood=likelihood,
        _covariates=covariates,
        _keys=keys,
        _strata=strata,
    )


def cox(
    X: Data,
    time: Data,
    event: Data,
    *,
    ties: str = "efron",
    strata: Data = None,
    stepwise: str | None = None,
) -> CoxResult:
    """Fit one Cox model to all the columns of X. For one model a gene, see `cox_screen`.

    Parameters
    ----------
    X : array, frame or dict of columns
        Text, boolean and categorical columns become indicators.
    time, event : (n_samples,) arrays
    ties : {"efron", "breslow"}
    strata : (n_samples,) labels or None
        Each gets its own baseline hazard.
    stepwise : {"both", "backward", "forward"} or None
        Choose terms by AIC. The p-values of the chosen terms are then too small.

    Examples
    --------
    >>> fit = cox({"arm": list("abababab")}, [1, 2, 3, 5, 4, 7, 6, 8], [1] * 8)
    >>> fit.names.tolist(), fit.hazard_ratio.round(2).tolist()
    (['arm[b]'], [0.32])
    """
    table = rows_of(X, "X")
    n_given = np.shape(X)[1] if getattr(X, "ndim", 1) == 2 else 1
    require_memory(
        n_given * (6 * len(table.values) + 30 * min(n_given, len(table.values))),
        "This model",
        "Use cox_screen.",
    )
    follow_up, covariates = as_follow_up(time, event, table), as_covariates(X, table, "X")
    layers = None if strata is None else as_labels(strata, "strata", table)
    likelihood = PartialLikelihood(follow_up, None if layers is None else layers.codes, ties)
    keys, n_columns = [term.key for term in covariates.terms], len(covariates.names)
    if len(set(keys)) < len(keys):
        raise ValueError("X repeats a column name. Give each covariate its own.")
    if n_columns >= len(table.values) and stepwise != "forward":
        raise ValueError(
            f"X has {n_columns} columns for {len(table.values)} samples. "
            "Use cox_screen or SupervisedPCA."
        )
    if stepwise is not None:
        covariates = _choose_terms(
            likelihood,
            covariates,
            check_choice("stepwise", stepwise, ("both", "backward", "forward")),
        )
    # The result must not change if the caller's arrays do.
    likelihood.follow_up = follow_up._replace(time=follow_up.time.copy())
    return fit_cox(
        likelihood, covariates._replace(blocks=[b.copy() for b in covariates.blocks]), keys, layers
    )
