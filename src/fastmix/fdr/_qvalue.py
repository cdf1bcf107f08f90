"""Storey's q-values."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from fastmix._core.exceptions import warn
from fastmix._core.options import check_number
from fastmix._core.results import Result, frame
from fastmix._core.typing import Array, Data, Floats, Mask
from fastmix.fdr._pvalues import Ordered, as_scores, shows_any_signal

if TYPE_CHECKING:
    import pandas as pd

_CUTS = np.arange(1, 20) / 20
_SPLINE_DF = 3


@cache
def _spline_weights() -> Floats:
    """The last row of the smoother of a natural cubic spline on evenly spaced points."""
    from scipy.optimize import brentq

    inner = len(_CUTS) - 2
    differences = np.diff(np.eye(len(_CUTS)), 2, axis=0)
    overlaps = (4 * np.eye(inner) + np.eye(inner, k=1) + np.eye(inner, k=-1)) / 6
    roughness, modes = np.linalg.eigh(differences.T @ np.linalg.solve(overlaps, differences))
    penalty = brentq(lambda x: np.sum(1 / (1 + x * roughness)) - _SPLINE_DF, 1, 1e6)
    return modes @ (modes[-1] / (1 + penalty * roughness))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class QValueResult(Result):
    """`pi0` is the estimated share of true nulls; `qvalue` the least FDR that calls each test."""

    pi0: float
    pvalue: Floats
    qvalue: Floats
    feature_names: Array | None

    def called(self, *, fdr: float) -> Mask:
        """The tests whose q-value is at most `fdr`; none if Benjamini-Hochberg would call none."""
        fdr = check_number("fdr", fdr, most=1)
        return (self.qvalue <= fdr) & shows_any_signal(self.pvalue, fdr)

    def to_frame(self) -> "pd.DataFrame":
        return frame({"pvalue": self.pvalue, "qvalue": self.qvalue}, self.feature_names, "feature")

    def _summary(self) -> str:
        n_called = self.called(fdr=0.05).sum()
        return f"{len(self.qvalue):,} tests, pi0 {self.pi0:.3f}, {n_called:,} at FDR 0.05"


def _estimate_pi0(ascending: Floats) -> float:
    beyond = len(ascending) - ascending.searchsorted(_CUTS)
    if beyond[-1] > 0:
        pi0 = float(_spline_weights() @ (beyond / (len(ascending) * (1 - _CUTS))))
        if pi0 > 0:
            return min(pi0, 1.0)
    warn("Too few p-values are large to estimate pi0. It is set to 1, which is Benjamini-Hochberg.")
    return 1.0


def qvalue(p: Data, *, pi0: float | None = None) -> QValueResult:
    """Storey and Tibshirani's (2003) q-values: Benjamini-Hochberg times the share of true nulls.

    Parameters
    ----------
    p : (n_tests,) array
        NaN is no test.
    pi0 : float or None
        None smooths ``mean(p >= l) / (1 - l)`` over l = 0.05, ..., 0.95 with a cubic spline of 3
        degrees of freedom, and reads it at 0.95.
    """
    values, names = as_scores(p, "p")
    ordered = Ordered.of(values)
    pi0 = _estimate_pi0(ordered.ascending) if pi0 is None else check_number("pi0", pi0, 1e-12, 1)
    return QValueResult(
        pi0=pi0, pvalue=values.copy(), qvalue=ordered.stepped_up(pi0), feature_names=names
    )
