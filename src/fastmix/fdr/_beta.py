"""Local false discovery rates from a uniform and betas on p-values."""

import math
from dataclasses import dataclass

import numpy as np

from fastmix._core.options import check_choice, check_integer
from fastmix._core.random import as_generator, task_streams
from fastmix._core.table import as_floats
from fastmix._core.threads import map_tasks, thread_count
from fastmix._core.typing import Data, Floats, Seed
from fastmix.fdr._local import TwoGroupsResult
from fastmix.fdr._pvalues import Ordered, as_scores, refuse_outside
from fastmix.fdr._two_groups import (
    OUTSIDE,
    STRAY_CHANCE,
    Fit,
    Model,
    TwoGroups,
    can_estimate_pi0,
    scattered,
)

# A component falls toward p = 1 and vanishes there, so it cannot stand in for the uniform.
_SHAPES = (0.02, 1.0, 2.0, 1e6)
_CERTAIN = 1e-23  # the p-value at the end of the flat component
_BELOW_ONE = 1 - 1e-12
_MOST_COMPONENTS = 4
_LEVEL = 0.05


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class BetaMixtureResult(TwoGroupsResult):
    """The fields of every two-group result, and these.

    Attributes
    ----------
    n_components : int
        With the uniform.
    shapes : (n_components - 1, 2) array
        The parameters of each beta component.
    """

    n_components: int
    shapes: Floats
    _pvalue: Floats
    _stray: float

    @property
    def pvalue(self) -> Floats:
        return self._pvalue

    def density(self, p: Data) -> tuple[Floats, Floats]:
        """The null and non-null parts of the fitted density at `p`; their sum is the mixture.

        P-values that were too small to enter the fit have no part in it.
        """
        from scipy.special import betaln

        p = as_floats(p, "p")
        if ((p < 0) | (p > 1)).any():
            refuse_outside(p.ravel())
        inner, (a, b) = p.clip(_CERTAIN, _BELOW_ONE), self.shapes.T
        logs = (a - 1) * np.log(inner)[..., None] + (b - 1) * np.log1p(-inner)[..., None]
        flat = ((p >= _CERTAIN) & (p < self._stray)) / (inner * math.log(self._stray / _CERTAIN))
        non_null = np.exp(logs - betaln(a, b)) @ self.weights + self._flat_share * flat
        return np.where(np.isnan(p), np.nan, self.pi0), non_null

    def _tails(self) -> tuple[Floats, Floats]:
        from scipy.special import betainc

        p = self._pvalue
        areas = np.maximum([p, *(betainc(a, b, p) for a, b in self.shapes)], 1e-320)
        return np.log(areas), (np.log(p / _CERTAIN) / math.log(self._stray / _CERTAIN)).clip(0, 1)


def _model(n_components: int) -> Model:
    n_betas = n_components - 1
    starts = [
        np.array([(1, 1), *((a, b * 10**k) for k in range(n_betas))], float)
        for a, b in ((0.3, 3), (0.8, 50))
    ]
    bounds = np.array([(1, 1, 1, 1), *[_SHAPES] * n_betas], float)
    return Model(bounds, starts[: 1 + (n_betas > 0)], 3 * n_betas)


def _two_groups(ascending: Floats, stray: float, n_threads: int | None) -> TwoGroups:
    """The flat component is uniform in log p."""
    inner = ascending.clip(_CERTAIN, _BELOW_ONE)
    u, v = np.log(inner), np.log1p(-inner)
    flat = np.where(inner < stray, -u - math.log(math.log(stray / _CERTAIN)), OUTSIDE)
    return TwoGroups(np.array([u, v, flat]), u - v, True, False, n_threads)


def _simulate(fit: Fit, size: int, stray: float, rng: "np.random.Generator") -> Floats:
    *sizes, n_flat = rng.multinomial(size, fit.weights / fit.weights.sum())
    parts = [rng.beta(a, b, n) for (a, b), n in zip(fit.components[1:], sizes[1:], strict=True)]
    flat = np.exp(rng.uniform(math.log(_CERTAIN), math.log(stray), n_flat))
    return np.sort(np.concatenate([rng.random(sizes[0]), *parts, flat]))


def beta_mixture(
    p: Data,
    *,
    n_components: int | None = None,
    criterion: str = "bic",
    n_bootstrap: int = 99,
    rng: Seed = None,
    n_threads: int | None = None,
) -> BetaMixtureResult:
    """Local false discovery rates from a uniform plus beta components (Allison et al. 2002).

    Parameters
    ----------
    p : (n_tests,) array
        NaN is no test.
    n_components : int or None
        With the uniform; at most 6. None adds components, up to four in all,
        while `criterion` supports it.
    criterion : {"bic", "bootstrap"}
        "bootstrap" tests each addition at the 5% level, with `n_bootstrap` replicates from `rng`.
    n_threads : int or None
    """
    by_bic = check_choice("criterion", criterion, ("bic", "bootstrap")) == "bic"
    n_bootstrap, generator = check_integer("n_bootstrap", n_bootstrap, least=19), as_generator(rng)
    values, names = as_scores(p, "p")
    ascending, order, _ = Ordered.of(values)
    stray, low = STRAY_CHANCE / max(len(order), 1), int(ascending.searchsorted(_CERTAIN))
    size = len(order) - low
    groups = _two_groups(ascending[low:], stray, n_threads)

    def is_supported(smaller: Fit, larger: Fit) -> bool:
        if by_bic or size == 0:
            return larger.bic < smaller.bic

        def gain(stream: "np.random.Generator") -> float:
            again = _two_groups(_simulate(smaller, size, stray, stream), stray, 1)
            return float(
                again.search(larger.model).run.trace[-1] - again.search(smaller.model).run.trace[-1]
            )

        gains = map_tasks(gain, task_streams(generator, n_bootstrap), thread_count(n_threads))
        as_large = np.sum(np.array(gains) >= larger.run.trace[-1] - smaller.run.trace[-1])
        return bool((1 + as_large) / (1 + n_bootstrap) <= _LEVEL)

    fit = groups.search(
        _model(1 if n_components is None else check_integer("n_components", n_components, most=6))
    )
    grows = n_components is None and can_estimate_pi0(len(order), (values > 0.5).any())
    for count in range(2, _MOST_COMPONENTS + 1 if grows else 0):
        larger = groups.search(_model(count))
        if not is_supported(fit, larger):
            break
        fit = larger

    fit, posterior = groups.finish(fit)
    lfdr = np.concatenate([np.zeros(low), np.maximum.accumulate(posterior)])
    return BetaMixtureResult(
        **fit.fields(size, 0, len(order)),
        lfdr=scattered(lfdr, order, len(values)),
        feature_names=names,
        n_components=len(fit.components),
        shapes=fit.components[1:],
        _pvalue=values.copy(),
        _stray=stray,
    )
