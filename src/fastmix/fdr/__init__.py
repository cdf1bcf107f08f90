"""Error rates for many tests at once."""

from fastmix.fdr._adjust import adjust
from fastmix.fdr._beta import BetaMixtureResult, beta_mixture
from fastmix.fdr._local import ErrorRates
from fastmix.fdr._normal import LocalFdrResult, local_fdr
from fastmix.fdr._qvalue import QValueResult, qvalue

__all__ = [
    "BetaMixtureResult",
    "ErrorRates",
    "LocalFdrResult",
    "QValueResult",
    "adjust",
    "beta_mixture",
    "local_fdr",
    "qvalue",
]
