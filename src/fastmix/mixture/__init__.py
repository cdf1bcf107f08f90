"""Mixture models, all fitted by one EM driver."""

from fastmix.mixture._factor import FactorMixture
from fastmix.mixture._gaussian import GaussianMixture

__all__ = ["FactorMixture", "GaussianMixture"]
