"""Whether given clusters differ in survival."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fastmix._core.covariates import Covariates, Term, as_covariates, rows_of
from fastmix._core.follow_up import as_follow_up
from fastmix._core.per_sample import as_contrast, lined_up
from fastmix._core.results import Result
from fastmix._core.typing import Data
from fastmix.survival._cox import fit_cox
from fastmix.survival._cox_result import CoxResult
from fastmix.survival._curves import KaplanMeierResult, kaplan_meier
from fastmix.survival._likelihood import PartialLikelihood
from fastmix.survival._logrank import LogRankResult, logrank

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ClusterPrognosis(Result):
    """`adjusted_pvalue` tests the clusters given the covariates, in the model `cox`."""

    curves: KaplanMeierResult
    logrank: LogRankResult
    cox: CoxResult
    adjusted_pvalue: float

    def to_frame(self) -> "pd.DataFrame":
        """The hazard ratios."""
        return self.cox.to_frame()

    def _summary(self) -> str:
        return f"log-rank p {self.logrank.pvalue:.3g}, adjusted p {self.adjusted_pvalue:.3g}"


def cluster_prognosis(
    clusters: Data, time: Data, event: Data, *, covariates: Data = None, reference: Any = None
) -> ClusterPrognosis:
    """The clusters' curves, their log-rank test, and hazard ratios adjusted for `covariates`.

    The p-values hold only if the clusters were found without looking at survival.
    """
    table = rows_of(time, "time")
    follow_up = as_follow_up(time, event, table)
    (levels, codes) = as_contrast(clusters, "clusters", table, reference)
    by = lined_up(clusters, "clusters", table)
    test, clinical = logrank(*follow_up, by), as_covariates(covariates, table)
    terms = [Term("cluster", levels), *clinical.terms]
    if any(term.key == "cluster" for term in clinical.terms):
        raise ValueError("covariates has a column named 'cluster'. Rename it.")
    design = Covariates(terms, [terms[0].indicators(codes), *clinical.blocks], len(codes))
    fit = fit_cox(PartialLikelihood(follow_up), design, [term.key for term in terms], None)
    return ClusterPrognosis(
        curves=kaplan_meier(*follow_up, by),
        logrank=test,
        cox=fit,
        adjusted_pvalue=fit.test_term("cluster").pvalue,
    )
