"""The Cox proportional hazards model."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastmix._core.covariates import Covariates, as_covariates, rows_of
from fastmix._core.exceptions import ConvergenceWarning, warn
from fastmix._core.follow_up import as_follow_up
from fastmix._core.limits import require_memory
from fastmix._core.options import check_choice
from fastmix._core.per_sample import Labels, as_labels
from fastmix._core.table import some_of
from fastmix._core.threads import checkpoint
from fastmix._core.typing import Data
from fastmix.survival._cox_result import ChiSquare, CoxResult
from fastmix.survival._likelihood import PartialLikelihood

if TYPE_CHECKING:
    pass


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
        6 * len(table.values) * (n_given + 10) + 30 * n_given * min(n_given, len(table.values)),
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
