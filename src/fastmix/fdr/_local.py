"""What follows from local false discovery rates, whichever model gave them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fastmix._core.options import check_number
from fastmix._core.results import Result, frame, read_only
from fastmix._core.typing import Array, Floats, Mask
from fastmix.fdr._pvalues import Ordered, shows_any_signal

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ErrorRates(Result):
    """Estimated error rates of calling the genes with local FDR at most `lfdr`.

    Attributes
    ----------
    fdr, fndr : float
        The share of called genes that are null, and of uncalled genes that are not.
    fpr, fnr : float
        The share of null genes that are called, and of non-null genes that are not.
    risk : float
        The Bayes risk for each gene, if a false call costs ``1 - lfdr`` and a miss ``lfdr``.
    """

    lfdr: float
    n_called: int
    fdr: float
    fndr: float
    fpr: float
    fnr: float
    risk: float

    def to_frame(self) -> "pd.DataFrame":
        columns = {name: [value] for name, value in vars(self).items()}
        return frame(columns, columns.pop("lfdr"), "lfdr")

    def _summary(self) -> str:
        return ", ".join(f"{name}={value:.4g}" for name, value in vars(self).items())


def _check_threshold(lfdr: float | None) -> float:
    return -np.inf if lfdr == -np.inf else check_number("lfdr", lfdr, most=1)


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else 0.0


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TwoGroupsResult(Result):
    """Local false discovery rates.

    Attributes
    ----------
    pi0 : float
        The estimated share of true nulls.
    lfdr : (n_tests,) array
        The posterior probability of the null, ``pi0 f0 / f``. It never rises with the evidence.
    weights : array
        The share of all genes in each non-null component; empty if BIC prefers the null alone.
    """

    pi0: float
    lfdr: Floats
    weights: Floats
    log_likelihood: float
    bic: float
    converged: bool
    feature_names: Array | None
    _flat_share: float
    _certain_share: float

    @property
    def pvalue(self) -> Floats:
        """The tail area under the null in use."""
        raise NotImplementedError

    def _tails(self) -> tuple[Floats, Floats]:
        """At each score, the log tail area of each component, and the flat one's tail area."""
        raise NotImplementedError

    @cached_property
    def tail_fdr(self) -> Floats:
        """``pi0 (1 - F0) / (1 - F)`` under the fitted F, at each gene's own score."""
        with np.errstate(over="ignore", divide="ignore"):
            log_tails, flat_tail = self._tails()
            strays = np.log(self._flat_share * flat_tail + self._certain_share)
            others = np.vstack([np.log(self.weights[:, None]) + log_tails[1:], strays])
            odds = np.exp(others - log_tails[0] - np.log(max(self.pi0, 1e-300))).sum(axis=0)
        return read_only(1 / (1 + odds))

    def threshold(self, *, fdr: float) -> float:
        """The largest local FDR c0 whose list has an estimated FDR of at most `fdr`.

        Gives -inf if no list has, or if Benjamini-Hochberg would call nothing.
        """
        fdr = check_number("fdr", fdr, most=1)
        if not shows_any_signal(self.pvalue, fdr):
            return -np.inf
        ordered = Ordered.of(self.lfdr)
        lfdr, sizes = ordered.ascending, np.arange(1, len(ordered.order) + 1)
        allowed = lfdr.cumsum() <= fdr * sizes
        allowed[:-1] &= lfdr[1:] > lfdr[:-1]
        return float(lfdr[allowed].max(initial=-np.inf))

    def called(self, *, fdr: float | None = None, lfdr: float | None = None) -> Mask:
        """The genes with local FDR at most `lfdr`, or the list that `threshold` gives for `fdr`."""
        if (fdr is None) == (lfdr is None):
            raise ValueError("Give exactly one of fdr= and lfdr=.")
        if fdr is not None:
            return self.lfdr <= self.threshold(fdr=fdr)
        return self.lfdr <= _check_threshold(lfdr)

    def error_rates(self, *, lfdr: float) -> ErrorRates:
        """The estimated error rates of calling the genes with local FDR at most `lfdr`."""
        c0 = _check_threshold(lfdr)
        called, uncalled = self.lfdr[self.lfdr <= c0], self.lfdr[self.lfdr > c0]
        false_calls, misses = called.sum(), (1 - uncalled).sum()
        cost = max(c0, 0)
        return ErrorRates(
            lfdr=c0,
            n_called=len(called),
            fdr=_share(false_calls, len(called)),
            fndr=_share(misses, len(uncalled)),
            fpr=_share(false_calls, false_calls + uncalled.sum()),
            fnr=_share(misses, misses + (1 - called).sum()),
            risk=_share((1 - cost) * false_calls + cost * misses, len(called) + len(uncalled)),
        )

    def to_frame(self) -> "pd.DataFrame":
        columns = {"pvalue": self.pvalue, "lfdr": self.lfdr, "tail_fdr": self.tail_fdr}
        return frame({"z": getattr(self, "z", None), **columns}, self.feature_names, "feature")

    def _summary(self) -> str:
        n_called = self.called(fdr=0.05).sum()
        return f"{len(self.lfdr):,} tests, pi0 {self.pi0:.3f}, {n_called:,} at FDR 0.05"
