"""Survival curves, Cox and cure models, and prognosis from expression."""

from fastmix.survival._concordance import concordance
from fastmix.survival._cox import cox
from fastmix.survival._cox_result import CoxResult
from fastmix.survival._cure import CureResult, cure_model
from fastmix.survival._curves import KaplanMeierResult, kaplan_meier
from fastmix.survival._logrank import LogRankResult, logrank
from fastmix.survival._prognosis import ClusterPrognosis, cluster_prognosis
from fastmix.survival._risk_models import PLSCox, SupervisedPCA
from fastmix.survival._screen import CoxScreen, cox_screen
from fastmix.survival._validation import ConcordanceEstimate, estimate_concordance

__all__ = [
    "ClusterPrognosis",
    "ConcordanceEstimate",
    "CoxResult",
    "CoxScreen",
    "CureResult",
    "KaplanMeierResult",
    "LogRankResult",
    "PLSCox",
    "SupervisedPCA",
    "cluster_prognosis",
    "concordance",
    "cox",
    "cox_screen",
    "cure_model",
    "estimate_concordance",
    "kaplan_meier",
    "logrank",
]
