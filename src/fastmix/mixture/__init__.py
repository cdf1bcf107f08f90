"""Mixture models, all fitted by one EM driver, and the choice among them."""

from fastmix.mixture._bootstrap import LikelihoodRatioTest, bootstrap_lrt
from fastmix.mixture._columns import ColumnFits, fit_columns
from fastmix.mixture._factor import FactorMixture
from fastmix.mixture._gaussian import GaussianMixture
from fastmix.mixture._repeated import RepeatedMixture
from fastmix.mixture._selection import ModelSelection, select_model
from fastmix.mixture._student import StudentMixture

__all__ = [
    "ColumnFits",
    "FactorMixture",
    "GaussianMixture",
    "LikelihoodRatioTest",
    "ModelSelection",
    "RepeatedMixture",
    "StudentMixture",
    "bootstrap_lrt",
    "fit_columns",
    "select_model",
]
