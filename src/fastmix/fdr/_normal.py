"""Local false discovery rates from a mixture of normals on z-scores."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastmix._core.options import check_choice, check_integer
from fastmix._core.results import read_only
from fastmix._core.table import as_floats
from fastmix._core.typing import Data, Floats
from fastmix.fdr._local import TwoGroupsResult
from fastmix.fdr._pvalues import Ordered, as_scores
from fastmix.fdr._two_groups import (
    CERTAIN,
    OUTSIDE,
    STRAY_CHANCE,
    Model,
    TwoGroups,
    can_estimate_pi0,
    scattered,
)

# In standard deviations of the null. Nearer than this, f1 could stand in for f0 itself.
_LEAST_SHIFT = 1.0
_VARIANCES = (0.25, 25.0)
_FITTED_NULL = (-0.5, 0.5, 0.25, 4.0)
_FEWEST_FOR_A_NULL = 100
_MAD_OF_NORMAL = 0.6744897501960817


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LocalFdrResult(TwoGroupsResult):
    """The fields of every two-group result, and these.

    Attributes
    ----------
    z : (n_tests,) array
    null_mean, null_variance : float
    means, variances : arrays
        Of the non-null components.
    """

    z: Floats
    null_mean: float
    null_variance: float
    means: Floats
    variances: Floats
    _is_signed: bool
    _flat_ends: tuple[float, float, float]  # its centre, and its least and greatest distance

    @cached_property
    def pvalue(self) -> Floats:
        from scipy.special import ndtr

        score = (self.z - self.null_mean) / math.sqrt(self.null_variance)
        return read_only(2 * ndtr(-np.abs(score)) if self._is_signed else ndtr(-score))

    def density(self, z: Data) -> tuple[Floats, Floats]:
        """The null and non-null parts of the fitted density at `z`; their sum is the mixture.

        Scores that were too extreme to enter the fit have no part in it.
        """
        z = as_floats(z, "z")
        means = np.append(self.null_mean, self.means)
        variances = np.append(self.null_variance, self.variances)
        with np.errstate(over="ignore"):
            normals = np.exp(-((z[..., None] - means) ** 2) / (2 * variances))
        parts = np.append(self.pi0, self.weights) * normals / np.sqrt(2 * np.pi * variances)
        centre, near, far = self._flat_ends
        distance = np.abs(z - centre) if self._is_signed else z - centre
        flat = ((near < distance) & (distance < far)) / ((far - near) * (1 + self._is_signed))
        return parts[..., 0], parts[..., 1:].sum(axis=-1) + self._flat_share * flat

    def _tails(self) -> tuple[Floats, Floats]:
        from scipy.special import log_ndtr

        means = np.append(self.null_mean, self.means)[:, None]
        deviations = np.sqrt(np.append(self.null_variance, self.variances))[:, None]
        side = np.where(self._is_signed & (self.z < self.null_mean), -1.0, 1.0)
        centre, near, far = self._flat_ends
        z = self.z.clip(centre - 100 * far, centre + 100 * far)
        flat_tail = ((far - side * (z - centre)) / (far - near)).clip(0, 1) / (1 + self._is_signed)
        return log_ndtr(side * (means - z) / deviations), flat_tail


def _models(fits_null: bool, is_signed: bool, n_components: int, shared: bool) -> list[Model]:
    """The null alone, and the null with its non-null components."""
    null = _FITTED_NULL if fits_null else (0, 0, 1, 1)
    signs = (1, -1) if is_signed else (1,)
    bounds = [(*sorted((s * _LEAST_SHIFT, s * CERTAIN)), *_VARIANCES) for s in signs] * n_components
    starts = [
        np.array(
            [(0, 1), *((s * (first + k), 1) for k in range(n_components) for s in signs)], float
        )
        for first in (1.5, 3.5)
    ]
    n_free = 2 * fits_null + (2 * len(bounds) + 1 if shared else 3 * len(bounds))
    return [
        Model(np.array([null], float), [starts[0][:1]], 2 * fits_null),
        Model(np.array([null, *bounds], float), starts, n_free),
    ]


def _monotone(lfdr: Floats, z: Floats, is_signed: bool) -> Floats:
    """Outward from its peak among the unremarkable scores, the local FDR may only fall."""
    low, high = z.searchsorted([-_LEAST_SHIFT if is_signed else -np.inf, _LEAST_SHIFT])
    peak = low + int(lfdr[low:high].argmax()) if low < high else low
    inward = lfdr[: peak + 1][::-1]
    inward[:] = np.minimum.accumulate(inward) if is_signed else lfdr[peak]
    lfdr[peak:] = np.minimum.accumulate(lfdr[peak:])
    return lfdr


def local_fdr(
    p: Data = None,
    z: Data = None,
    *,
    null: str = "theoretical",
    n_components: int = 1,
    variance: str = "free",
    n_threads: int | None = None,
) -> LocalFdrResult:
    """Local false discovery rates from ``f = pi0 f0 + (1 - pi0) f1``, with normal components.

    The model is that of McLachlan, Bean and Ben-Tovim Jones (2006). f1 is kept only if BIC prefers
    it to f0 alone. Scores too extreme for the null to explain count as non-null without bending f1.

    Parameters
    ----------
    p : (n_tests,) array or None
        Turned into z, the normal score with upper tail p. NaN is no test.
    z : (n_tests,) array or None
        Signed scores, in place of `p`. f1 then has components on each side.
    null : {"theoretical", "fitted"}
        N(0, 1), or a normal fitted with the rest (also called "empirical").
    n_components : int
        The normals in f1; for signed scores, on each side. At most 8.
    variance : {"free", "common"}
        Whether those share a variance.
    n_threads : int or None
    """
    from scipy.special import ndtri

    if (p is None) == (z is None):
        raise ValueError("Give exactly one of p= (p-values) and z= (signed scores).")
    fits_null = check_choice("null", null, ("theoretical", "fitted", "empirical")) != "theoretical"
    shared = check_choice("variance", variance, ("free", "common")) == "common"
    n_components, is_signed = check_integer("n_components", n_components, most=8), p is None
    values, names = as_scores(z, "z") if is_signed else as_scores(p, "p")
    if is_signed:
        order = values.argsort()[: np.count_nonzero(values == values)]
        ascending = values[order]
    else:
        ordered = Ordered.of(values)
        order, ascending = ordered.order[::-1], -ndtri(ordered.ascending[::-1])

    centre, scale = 0.0, 1.0
    if fits_null:
        finite = ascending[np.isfinite(ascending)]
        if len(finite) >= _FEWEST_FOR_A_NULL:
            centre = float(np.median(finite))
            scale = float(np.median(np.abs(finite - centre))) / _MAD_OF_NORMAL
        if len(finite) < _FEWEST_FOR_A_NULL or scale == 0:
            raise ValueError(
                f"null={null!r} needs at least {_FEWEST_FOR_A_NULL} scores, most of them distinct. "
                "Use the theoretical null."
            )
    x = (ascending - centre) / scale
    n_sides = 1 + is_signed
    stray = -ndtri(STRAY_CHANCE / (max(len(x), 1) * n_sides))
    low, high = x.searchsorted([-CERTAIN if is_signed else -stray, CERTAIN])
    inner = x[low:high]
    flat = np.where(np.abs(inner) > stray, -math.log(n_sides * (CERTAIN - stray)), OUTSIDE)
    groups = TwoGroups(np.array([inner, inner**2, flat]), inner, False, shared, n_threads)
    models = _models(fits_null, is_signed, n_components, shared)
    unremarkable = np.abs(x) < _MAD_OF_NORMAL if is_signed else x < 0
    n_models = 1 + can_estimate_pi0(len(x), unremarkable.any())
    fit = min(map(groups.search, models[:n_models]), key=lambda fit: fit.bic)
    fit, posterior = groups.finish(fit)

    # Scores set aside are certainly non-null, except for p-values near 1, which are null.
    lfdr = np.zeros(len(x))
    lfdr[low:high] = _monotone(posterior, inner, is_signed) if len(inner) else 0
    lfdr[:low] = not is_signed
    means, variances = fit.components.T
    return LocalFdrResult(
        **fit.fields(len(inner), low * (not is_signed), len(x), math.log(scale)),
        lfdr=scattered(lfdr, order, len(values)),
        _is_signed=is_signed,
        _flat_ends=(centre, scale * stray, scale * CERTAIN),
        feature_names=names,
        z=scattered(ascending, order, len(values)),
        null_mean=float(centre + scale * means[0]),
        null_variance=float(scale**2 * variances[0]),
        means=centre + scale * means[1:],
        variances=scale**2 * variances[1:],
    )
