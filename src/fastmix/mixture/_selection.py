"""Choosing among mixtures by an information criterion."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmix._core.estimator import clone
from fastmix._core.exceptions import CollapseWarning, ConvergenceWarning, ImpossibleModelError, warn
from fastmix._core.options import check_choice
from fastmix._core.random import as_generator
from fastmix._core.resampling import run_tasks
from fastmix._core.results import Result, frame
from fastmix._core.store import check_portable
from fastmix._core.table import Table, as_table
from fastmix._core.typing import Data, Seed
from fastmix.mixture._base import Mixture

if TYPE_CHECKING:
    import pandas as pd

_CRITERIA = ("bic", "aic", "icl")


def check_mixture(estimator: Any) -> None:
    if not isinstance(estimator, Mixture):
        raise TypeError(f"estimator must be one of fastmix's mixtures; got {estimator!r:.80}.")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ModelSelection(Result):
    """`best` is the fitted winner, and `best_params` its point of the grid."""

    best: Any
    best_params: dict[str, Any]
    criterion: str
    _rows: tuple[dict[str, Any], ...]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each fit, in the order of the grid."""
        names = dict.fromkeys(name for row in self._rows for name in row["point"])
        columns = {name: [row["point"].get(name) for row in self._rows] for name in names}
        measures = (
            "log_likelihood",
            "n_parameters",
            *_CRITERIA,
            "converged",
            "collapsed",
            "status",
        )
        return frame(columns | {name: [row[name] for row in self._rows] for name in measures})

    @property
    def table(self) -> "pd.DataFrame":
        """The same as `to_frame()`."""
        return self.to_frame()

    def _summary(self) -> str:
        return f"{self.best_params} has the best {self.criterion.upper()} of {len(self._rows)} fits"


def _grid_points(grid: Any) -> list[dict[str, Any]]:
    points = []
    for part in grid if isinstance(grid, (list, tuple)) else [grid]:
        is_listing = isinstance(part, dict) and all(
            np.iterable(v) and not isinstance(v, str) for v in part.values()
        )
        if not is_listing:
            raise ValueError(f"grid must map parameter names to lists of values; got {part!r:.80}.")
        points += [dict(zip(part, values, strict=True)) for values in product(*part.values())]
    if not points:
        raise ValueError("grid has no points.")
    return points


def _fit_point(
    estimator: Any,
    X: Table,
    sample_weight: Data,
    points: list[dict[str, Any]],
    number: int,
    stream: "np.random.Generator",
) -> tuple[dict[str, Any], Any]:
    seeded = {"random_state": int(stream.integers(2**31)), **points[number]}
    row = dict.fromkeys(("log_likelihood", "n_parameters", *_CRITERIA), math.nan)
    try:
        model = clone(estimator, **seeded).fit(X, sample_weight=sample_weight)
    except ImpossibleModelError as error:
        return {
            **row,
            "converged": False,
            "collapsed": False,
            "status": str(error),
            "point": points[number],
        }, None
    status = "collapsed" if model.collapsed_ else "ok" if model.converged_ else "not converged"
    return {
        "point": points[number],
        "log_likelihood": model.log_likelihood_,
        "n_parameters": model.n_parameters(),
        **{name: getattr(model, name)() for name in _CRITERIA},
        "converged": model.converged_,
        "collapsed": model.collapsed_,
        "status": status,
    }, model


def select_model(
    estimator: Any,
    X: Data,
    grid: Any,
    *,
    criterion: str = "bic",
    sample_weight: Data = None,
    rng: Seed = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
) -> ModelSelection:
    """Fit a mixture at each point of a grid, in parallel, and keep the best.

    A collapsed fit never beats a sound one. A model that the data cannot support is listed with the
    reason.

    Parameters
    ----------
    estimator : mixture
    X : (n_samples, n_features) array or frame
    grid : dict of lists, or list of such dicts
        For example ``{"n_components": range(1, 6), "covariance_type": ["full", "diag"]}``.
    criterion : {"bic", "aic", "icl"}
    rng : int, Generator, RandomState or None
        Seeds every fit. None uses the estimator's `random_state`.
    executor : concurrent.futures.Executor or None
        Runs the fits, in place of `n_threads`.

    Examples
    --------
    >>> from fastmix.mixture import GaussianMixture
    >>> X = np.random.default_rng(0).normal(size=(300, 2)) + 9 * (np.arange(300) % 3)[:, None]
    >>> select_model(GaussianMixture(), X, {"n_components": range(1, 6)}, rng=0).best_params
    {'n_components': 3}
    """
    check_mixture(estimator)
    check_choice("criterion", criterion, _CRITERIA)
    points = _grid_points(grid)
    generator = as_generator(estimator.random_state if rng is None else rng)

    table = as_table(X, in_blocks=True)
    if executor is not None:
        check_portable(table.values)
    fit = partial(_fit_point, clone(estimator), table, sample_weight, points)
    fits = run_tasks(fit, len(points), generator, n_threads, progress, "models", executor)
    fitted = [(row, model) for row, model in fits if model is not None]
    if not fitted:
        raise ImpossibleModelError(f"No model of the grid could be fitted. {fits[0][0]['status']}")
    row, best = min(fitted, key=lambda fit: (fit[0]["collapsed"], fit[0][criterion]))
    if best.collapsed_:
        warn("Every model of the grid collapsed, so none is a sound choice.", CollapseWarning)
    if any(other["status"] == "not converged" for other, _ in fits):
        warn("Some fits did not converge; see the table. Raise max_iter.", ConvergenceWarning)
    return ModelSelection(
        best=best,
        best_params=row["point"],
        criterion=criterion,
        _rows=tuple(row for row, _ in fits),
    )
