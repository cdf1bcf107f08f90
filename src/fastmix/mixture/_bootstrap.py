"""The bootstrap likelihood-ratio test for the number of components."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmix._core.estimator import reseeded
from fastmix._core.exceptions import ConvergenceWarning, quietly, warn
from fastmix._core.options import check_integer
from fastmix._core.random import as_generator
from fastmix._core.resampling import run_tasks
from fastmix._core.results import Result, frame
from fastmix._core.table import as_table
from fastmix._core.typing import Array, Data, Floats, Seed
from fastmix.mixture._selection import check_mixture

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LikelihoodRatioTest(Result):
    """`statistic` is -2 log lambda for `g0` against `g1` components, and `null` its replicates."""

    statistic: float
    pvalue: float
    null: Floats
    g0: int
    g1: int
    converged: bool

    def to_frame(self) -> "pd.DataFrame":
        names = ("g0", "g1", "statistic", "pvalue")
        return frame(
            {name: [getattr(self, name)] for name in names} | {"n_bootstrap": [len(self.null)]}
        )

    def _summary(self) -> str:
        return f"{self.g0} against {self.g1}: statistic {self.statistic:.2f}, p {self.pvalue:.3g}"


def _fit_orders(
    estimator: Any, values: Array, orders: tuple[int, ...], rng: "np.random.Generator"
) -> list[Any]:
    if hasattr(estimator, "_fit_orders"):
        return estimator._fit_orders(values, orders, rng)
    return [reseeded(estimator, rng, n_components=g).fit(values) for g in orders]


def _statistic(fits: list[Any]) -> tuple[float, bool]:
    """A collapsed or impossible fit is no gain. Also says whether both fits converged."""
    smaller, larger = fits
    if smaller is None or larger is None or larger.collapsed_:
        return 0.0, True
    gain = max(2 * (larger.log_likelihood_ - smaller.log_likelihood_), 0.0)
    return gain, smaller.converged_ and larger.converged_


def _replicate(
    estimator: Any,
    source: Any,
    orders: tuple[int, ...],
    n_samples: int,
    gaps: Array | None,
    _: int,
    stream: "np.random.Generator",
) -> tuple[float, bool]:
    simulated = source.sample(n_samples, rng=stream)[0]
    if gaps is not None:
        simulated[stream.permutation(gaps)] = np.nan
    return _statistic(_fit_orders(estimator, simulated, orders, stream))


def bootstrap_lrt(
    estimator: Any,
    X: Data,
    g0: int = 1,
    g1: int = 2,
    *,
    n_bootstrap: int = 99,
    rng: Seed = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
) -> LikelihoodRatioTest:
    """Test `g0` against `g1` components by the parametric bootstrap (McLachlan 1987).

    Each replicate is drawn from the `g0` fit, and both orders are fitted to it as they were to X.
    The p-value is (1 + replicates at least as large) / (1 + n_bootstrap).

    Parameters
    ----------
    estimator : mixture or EmmixGene
        For `EmmixGene`, replicates come from `g0` factor analyzers on all genes, and each is
        screened and grouped afresh.
    rng : int, Generator, RandomState or None
        None uses the estimator's `random_state`.
    executor : concurrent.futures.Executor or None
        Runs the replicates, in place of `n_threads`.

    Examples
    --------
    >>> from fastmix.mixture import GaussianMixture
    >>> X = np.random.default_rng(0).normal(size=(100, 2)) + 6 * (np.arange(100) % 2)[:, None]
    >>> bootstrap_lrt(GaussianMixture(), X, 1, 2, rng=0).pvalue
    0.01
    """
    screens = hasattr(estimator, "_fit_orders")
    if not screens:
        check_mixture(estimator)
    g0 = check_integer("g0", g0)
    orders = g0, check_integer("g1", g1, least=g0 + 1)
    n_bootstrap = check_integer("n_bootstrap", n_bootstrap)
    if given := [
        name
        for name, value in estimator.get_params().items()
        if name.endswith("_init") and name != "n_init" and value is not None
    ]:
        raise ValueError(f"{given[0]} suits only one order and one data set. Leave it out.")
    values = as_table(X).values
    generator = as_generator(estimator.random_state if rng is None else rng)
    with quietly():
        fits = _fit_orders(estimator, values, orders, generator)
        source = estimator._null_model(values, g0, generator) if screens else fits[0]
    if source.collapsed_:
        raise ValueError(f"The fit of g0={g0} collapsed, so there is no null to simulate from.")
    # Only a mixture of replicated measurements accepts gaps, and its replicates keep them.
    gaps = np.isnan(values) if not screens and hasattr(source, "conditions_") else None

    replicate = partial(_replicate, estimator, source, orders, len(values), gaps)
    observed = _statistic(fits)
    null, converged = zip(
        *run_tasks(replicate, n_bootstrap, generator, n_threads, progress, "replicates", executor),
        strict=True,
    )
    if not (observed[1] and all(converged)):
        warn("EM did not converge in some fits. Raise max_iter.", ConvergenceWarning)
    return LikelihoodRatioTest(
        statistic=observed[0],
        pvalue=(1 + sum(value >= observed[0] for value in null)) / (1 + n_bootstrap),
        null=np.array(null),
        g0=g0,
        g1=orders[1],
        converged=observed[1] and all(converged),
    )
