"""The fit that every mixture estimator makes around its family."""

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from fastmix._core.em import Run, Stopping
from fastmix._core.exceptions import (
    CollapseWarning,
    ConvergenceWarning,
    ImpossibleModelError,
    warn,
)
from fastmix._core.options import check_choice, check_flag, check_integer, check_number, check_seed
from fastmix._core.per_sample import as_labels, as_weights
from fastmix._core.progress import Progress
from fastmix._core.random import as_generator
from fastmix._core.store import Store, check_portable
from fastmix._core.table import Table, as_table
from fastmix._core.threads import thread_count
from fastmix._core.typing import Codes, Data, Floats, Indices
from fastmix._kernels.family import Assignment, Family
from fastmix.mixture._blocks import LONGEST
from fastmix.mixture._density import Density, check_initial
from fastmix.mixture._problem import Problem
from fastmix.mixture._search import INIT_PARAMS, Search


def rescaled(weights: Floats | None) -> tuple[Floats | None, float]:
    """With their unit. Small weights would loosen the stopping rule, and void BIC's penalty."""
    unit = 1.0 if weights is None else min(weights.max(), 1.0)
    return None if weights is None else weights / unit, unit


def likelihood_attributes(
    trace: Floats, hard: float, size: float, weight_unit: float
) -> dict[str, Any]:
    """`trace` starts before the first step; `hard` keeps only each sample's likeliest component."""
    lower_bounds = trace[:-1] / size
    return {
        "n_iter_": len(trace) - 1,
        "log_likelihood_": float(trace[-1] * weight_unit),
        "trace_": trace[1:] * weight_unit,
        "lower_bound_": float(lower_bounds[-1]) if len(lower_bounds) else -math.inf,
        "lower_bounds_": lower_bounds,
        "_training_totals": np.array([trace[-1], hard, size]),
    }


class Mixture(Density):
    # Each is given as `<name>_init` and fitted as `<name>_`.
    _parameter_names: tuple[str, ...]

    n_components: int
    tol: float | None
    reg_covar: float | None
    max_iter: int
    n_init: int
    init_params: str
    labels_init: Data
    warm_start: bool
    verbose: int
    verbose_interval: int
    accelerate: bool
    progress: bool | None
    executor: Any

    converged_: bool
    collapsed_: bool
    n_iter_: int
    log_likelihood_: float
    trace_: Floats
    lower_bound_: float
    lower_bounds_: Floats

    @abstractmethod
    def _problem(
        self, table: Table, weights: Floats | None, ridge: float, n_workers: int
    ) -> Problem:
        """Check the family's own options, and set it up on these data."""

    @abstractmethod
    def _initial_shapes(self, n_features: int) -> tuple[tuple[int, ...], ...]:
        """The shape of each of `_parameter_names`."""

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fit to samples x features `X`. A weight counts as that many copies; `y` is ignored."""
        table = as_table(X, in_blocks=True)
        if len(table.values) > LONGEST and not isinstance(table.values, Store):
            table = table._replace(values=Store(table.values))
        if self.executor is not None:
            check_portable(table.values)
        g = check_integer("n_components", self.n_components)
        if len(table.values) < max(g, 2):
            raise ImpossibleModelError(
                f"X has n_samples={len(table.values)}; n_components={g} needs at least {max(g, 2)}."
            )
        weights = (
            None if sample_weight is None else as_weights(sample_weight, "sample_weight", table)
        )
        fitted = self._estimate(table, weights)
        self._report(fitted)
        self._commit(table, **fitted)
        return self

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Indices:
        """Fit, and return the most probable component of each sample."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def _estimate(self, table: Table, weights: Floats | None) -> dict[str, Any]:
        weights, weight_unit = rescaled(weights)
        ridge = 0.0 if self.reg_covar is None else check_number("reg_covar", self.reg_covar)
        n_workers = thread_count(self.n_threads, 3e3 * table.values.size * int(self.n_components))
        problem = self._problem(table, weights, ridge, n_workers)
        family = problem.family(n_workers)
        run = self._search(problem, family, table, n_workers)
        if not math.isfinite(run.trace[-1]):
            raise ValueError(
                "The likelihood is not finite. Check the initial values and X's scale."
            )

        size, jacobian = problem.units.samples.total_weight, problem.log_jacobian()
        trace, redundant = run.trace - jacobian, problem.units.redundant
        family.assign_by(Assignment.LIKELIEST)
        return {
            "converged_": run.converged,
            "collapsed_": run.collapsed,
            "_redundant": redundant if not ridge and redundant.any() else None,
            **likelihood_attributes(
                trace, family.update(run.parameters, None) - jacobian, size, weight_unit
            ),
            **problem.attributes(family, run.parameters),
        }

    def _stopping(self, total_weight: float) -> Stopping:
        return Stopping(
            check_integer("max_iter", self.max_iter, least=0),
            None if self.tol is None else check_number("tol", self.tol) * total_weight,
            check_flag("accelerate", self.accelerate),
        )

    def _given_values(self, table: Table) -> dict[str, Floats]:
        is_warm = check_flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        fitted_names = self.__dict__.get("feature_names_in_")
        has_names = is_warm and fitted_names is not None and table.feature_names is not None
        if has_names and not np.array_equal(fitted_names, table.feature_names):  # type: ignore[arg-type]
            raise ValueError("warm_start needs the fitted columns of X, in the fitted order.")
        given = {}
        shapes = self._initial_shapes(table.values.shape[1])
        for name, shape in zip(self._parameter_names, shapes, strict=True):
            source = name + ("_" if is_warm else "_init")
            if (value := getattr(self, source)) is not None:
                given[name] = check_initial(source, value, shape)
        df = self.__dict__.get("df_" if is_warm else "df_init")
        if df is not None:
            given["df"] = check_initial("df_init", df, (self.n_components,))
        if "weights" in given:
            shares = given["weights"].tolist()
            if min(shares) < 0 or abs(sum(shares) - 1) > 1e-6:
                raise ValueError(f"weights_init must be non-negative and sum to 1; got {shares}.")
        return given

    def _given_labels(self, table: Table) -> Codes | None:
        if self.labels_init is None:
            return None
        labels = as_labels(self.labels_init, "labels_init", table)
        if len(labels.classes) != self.n_components:
            raise ValueError(
                f"labels_init has {len(labels.classes)} distinct labels, but "
                f"n_components={self.n_components}. Use one label for each component."
            )
        return labels.codes

    def _search(self, problem: Problem, family: Family, table: Table, n_workers: int) -> Run:
        stopping = self._stopping(problem.units.samples.total_weight)
        n_init = check_integer("n_init", self.n_init)
        method = check_choice("init_params", self.init_params, INIT_PARAMS)
        check_seed("random_state", self.random_state)
        given, labels = self._given_values(table), self._given_labels(table)
        with Progress(self.progress, None, "EM steps") as bar:
            search = Search(problem, family, stopping, given, n_workers, bar)
            if given and given.keys() >= set(self._parameter_names):
                return search.from_given_values()
            if labels is not None or problem.n_components == 1:
                return search.from_labels(
                    np.zeros(len(table.values), np.int32) if labels is None else labels
                )
            if "means" in given:
                return search.from_given_means()
            return search.from_random_starts(
                method, n_init, as_generator(self.random_state, "random_state"), self.executor
            )

    def _report(self, fitted: dict[str, Any]) -> None:
        if self.verbose is True or (
            self.verbose is not False and check_integer("verbose", self.verbose, 0)
        ):
            interval = check_integer("verbose_interval", self.verbose_interval)
            for step, total in enumerate(fitted["trace_"], start=1):
                if step % interval == 0 or step == fitted["n_iter_"]:
                    print(f"Iteration {step}: log-likelihood {total:.6f}")
        if fitted["collapsed_"]:
            warn(
                "Every start collapsed: a component sits on tied, collinear or too few samples, so "
                "the likelihood is not comparable with other fits. Use fewer components or factors "
                "or a simpler covariance, or set reg_covar.",
                CollapseWarning,
            )
        if not fitted["converged_"] and fitted["n_iter_"]:
            message = f"EM did not converge in {fitted['n_iter_']} iterations. Raise max_iter."
            warn(message, ConvergenceWarning)
