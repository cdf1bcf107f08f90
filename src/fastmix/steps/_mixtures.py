"""One step of EM."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastmix._core.finite import non_finite_error
from fastmix._core.limits import require_memory
from fastmix._core.options import check_choice, check_number
from fastmix._core.table import Table, as_table
from fastmix._core.threads import spread, thread_count
from fastmix._core.typing import Data, Floats
from fastmix._kernels import steps as kernel
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.steps import Status
from fastmix.mixture._covariance import COVARIANCE_TYPES, CovarianceType
from fastmix.steps._arrays import (
    all_written,
    given,
    refuse_non_finite,
    refuse_unless_shares,
    written,
)


class EStep(NamedTuple):
    """The (n, g) posterior probabilities, and the total log-likelihood."""

    responsibilities: Floats
    log_likelihood: float


class MStep(NamedTuple):
    """The parameters that best fit the responsibilities."""

    weights: Floats
    means: Floats
    covariances: Floats


class EMStep(NamedTuple):
    """The new parameters, and the total log-likelihood of the old."""

    weights: Floats
    means: Floats
    covariances: Floats
    log_likelihood: float


class FactorStep(NamedTuple):
    """The new parameters, and the total log-likelihood of the old."""

    weights: Floats
    means: Floats
    loadings: Floats
    uniquenesses: Floats
    log_likelihood: float


def _options(
    table: Table, sample_weight: Data, reg_covar: float, n_threads: int | None
) -> tuple[Floats | None, float, int]:
    if sample_weight is not None:
        sample_weight = given("sample_weight", sample_weight, (len(table.values),))
    return sample_weight, check_number("reg_covar", reg_covar), thread_count(n_threads)


def _refuse(status: int, table: Table, sample_weight: Floats | None, **arrays: Floats) -> NoReturn:
    """Word what a kernel's status only hints at."""
    refuse_non_finite(**arrays)
    if status == Status.NOT_FINITE:
        raise non_finite_error(table)
    if status == Status.NOT_POSITIVE and "covariances" in arrays:
        raise ValueError(
            "covariances must be symmetric and positive definite. If an earlier step made them, a "
            "component has collapsed: set reg_covar."
        )
    if status == Status.NOT_POSITIVE:
        raise ValueError(
            "uniquenesses must be positive. If an earlier step made them, set reg_covar."
        )
    if sample_weight is not None and not (
        sample_weight.min() >= 0 and 0 < sample_weight.sum() < np.inf
    ):
        raise ValueError("sample_weight must be finite and non-negative, and not all zero.")
    if "responsibilities" in arrays:
        raise ValueError("responsibilities must be non-negative, and not all zero.")
    refuse_unless_shares("weights", arrays["weights"])
    raise ValueError("With uniqueness='shared', the rows of uniquenesses must be equal.")


def _kind(covariance_type: str) -> CovarianceType:
    return COVARIANCE_TYPES[check_choice("covariance_type", covariance_type, COVARIANCE_TYPES)]


def _normals(
    table: Table, kind: CovarianceType, weights: Data, means: Data, covariances: Data
) -> tuple[Floats, Floats, Floats]:
    weights = given("weights", weights, 1)
    g, p = len(weights), table.values.shape[1]
    return (
        weights,
        given("means", means, (g, p)),
        given("covariances", covariances, kind.shape(g, p)),
    )


def e_step(
    X: Data,
    weights: Data,
    means: Data,
    covariances: Data,
    *,
    covariance_type: str = "full",
    out: Floats | None = None,
    n_threads: int | None = 1,
) -> EStep:
    """The responsibilities of a normal mixture's components for each sample.

    Parameters
    ----------
    X : (n, p) array
    weights, means, covariances : arrays
        Shaped as the attributes of a `GaussianMixture` of this `covariance_type`.
    out : (n, g) float64 array or None
        For the responsibilities.

    Examples
    --------
    >>> step = e_step([[0.0], [5.0]], [0.5, 0.5], [[0.0], [10.0]], [[[1.0]], [[1.0]]])
    >>> step.responsibilities.round(2).tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """
    table, kind = as_table(X), _kind(covariance_type)
    current = _normals(table, kind, weights, means, covariances)
    posterior = written(out, (len(table.values), len(current[0])), table.values)
    status, total = kernel.normals(
        Matrix(table.values),
        *kind,
        current,
        None,
        posterior,
        (None, 0.0, thread_count(n_threads)),
        spread,
    )
    if status:
        _refuse(status, table, None, **dict(zip(MStep._fields, current, strict=True)))
    return EStep(posterior, total)


def m_step(
    X: Data,
    responsibilities: Data,
    *,
    covariance_type: str = "full",
    sample_weight: Data = None,
    reg_covar: float = 0.0,
    out: Any = None,
    n_threads: int | None = 1,
) -> MStep:
    """The normal mixture that best fits the caller's own (n, g) responsibilities.

    A row that does not sum to 1 acts as a sample weight. A component with no responsibility gets
    weight 0, and covariance `reg_covar`. The options are those of `em_step`.
    """
    table, kind = as_table(X), _kind(covariance_type)
    shares, (n, p) = given("responsibilities", responsibilities, 2), table.values.shape
    if len(shares) != n:
        raise ValueError(f"responsibilities has {len(shares)} rows, but X has {n} samples.")
    g, options = shares.shape[1], _options(table, sample_weight, reg_covar, n_threads)
    require_memory(
        8 * kind.n_parameters(g, p), f"Covariances of {p:,} features", "Use factor_step."
    )
    updated = all_written(out, [(g,), (g, p), kind.shape(g, p)], table.values)
    status = kernel.normals_from_shares(
        Matrix(table.values), *kind, shares, updated, options, spread
    )
    if status:
        _refuse(status, table, options[0], responsibilities=shares)
    return MStep(*updated)


def em_step(
    X: Data,
    weights: Data,
    means: Data,
    covariances: Data,
    *,
    covariance_type: str = "full",
    sample_weight: Data = None,
    reg_covar: float = 0.0,
    out: Any = None,
    n_threads: int | None = 1,
) -> EMStep:
    """`e_step` and `m_step` in one pass over X, with no array of responsibilities.

    Parameters
    ----------
    sample_weight : (n,) array or None
    reg_covar : float
        Added to each new variance.
    out : tuple of three float64 arrays, or None
        For the new parameters. They may be the old ones, which an error leaves as they were.

    Examples
    --------
    >>> em_step([[0.0], [2.0]], [1.0], [[0.0]], [[[9.0]]]).covariances.item()
    1.0
    """
    table, kind = as_table(X), _kind(covariance_type)
    current = _normals(table, kind, weights, means, covariances)
    options = _options(table, sample_weight, reg_covar, n_threads)
    updated = all_written(out, [part.shape for part in current], table.values)
    status, total = kernel.normals(
        Matrix(table.values), *kind, current, updated, None, options, spread
    )
    if status:
        _refuse(status, table, options[0], **dict(zip(MStep._fields, current, strict=True)))
    return EMStep._make((*updated, total))


def factor_step(
    X: Data,
    weights: Data,
    means: Data,
    loadings: Data,
    uniquenesses: Data,
    *,
    uniqueness: str = "shared",
    sample_weight: Data = None,
    reg_covar: float = 0.0,
    out: Any = None,
    n_threads: int | None = 1,
) -> FactorStep:
    """Both cycles of one AECM step for a mixture of factor analyzers. No p x p matrix is formed.

    Parameters
    ----------
    weights, means, loadings, uniquenesses : (g,), (g, p), (g, p, q) and (g, p) arrays
    uniqueness : {"shared", "separate"}
        If shared, the rows of `uniquenesses` are equal.
    sample_weight, reg_covar, out
        As in `em_step`, with four arrays in `out`.
    """
    table, weights = as_table(X), given("weights", weights, 1)
    shared = check_choice("uniqueness", uniqueness, ("shared", "separate")) == "shared"
    shape, loadings = (len(weights), table.values.shape[1]), given("loadings", loadings, 3)
    current = (
        weights,
        given("means", means, shape),
        given("loadings", loadings, (*shape, loadings.shape[2])),
        given("uniquenesses", uniquenesses, shape),
    )
    options = _options(table, sample_weight, reg_covar, n_threads)
    updated = all_written(out, [part.shape for part in current], table.values)
    status, total = kernel.analyzers(
        Matrix(table.values), shared, current, updated, options, spread
    )
    if status:
        _refuse(status, table, options[0], **dict(zip(FactorStep._fields, current, strict=False)))
    return FactorStep._make((*updated, total))
