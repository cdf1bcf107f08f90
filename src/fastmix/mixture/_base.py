"""What every mixture estimator shares: the fit around a family, and the scoring methods."""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np

from fastmix._core.em import Run, Stopping
from fastmix._core.estimator import Estimator
from fastmix._core.exceptions import (
    CollapseWarning,
    ConvergenceWarning,
    ImpossibleModelError,
    NonFiniteError,
    warn,
)
from fastmix._core.limits import require_memory
from fastmix._core.options import check_choice, check_flag, check_integer, check_number, check_seed
from fastmix._core.per_sample import as_labels, as_weights
from fastmix._core.progress import Progress
from fastmix._core.random import as_generator
from fastmix._core.store import SAMPLES, Store, check_portable
from fastmix._core.table import Table, as_floats, as_table, non_finite_error
from fastmix._core.threads import thread_count
from fastmix._core.typing import Array, Codes, Data, Floats, Indices, Mask, Seed
from fastmix._kernels.family import Assignment, Family
from fastmix._kernels.few_rows import Output
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.samples import Samples
from fastmix._kernels.tails import Freedom, Tails
from fastmix.mixture._blocks import LONGEST
from fastmix.mixture._problem import Problem
from fastmix.mixture._search import INIT_PARAMS, Search

_LABELS, _POSTERIOR, _LOG_DENSITY = map(int, Output)


def check_initial(name: str, value: Data, shape: tuple[int, ...]) -> Floats:
    array = as_floats(value, name)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, with shape {shape}; got shape {array.shape}.")
    return array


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


class Mixture(Estimator, ABC):
    _kind = "density_estimator"
    _reads_blocks = True
    # Each is given as `<name>_init` and fitted as `<name>_`.
    _parameter_names: tuple[str, ...]

    n_components: int
    tol: float | None
    reg_covar: float | None
    max_iter: int
    n_init: int
    init_params: str
    labels_init: Data
    random_state: Seed
    warm_start: bool
    verbose: int
    verbose_interval: int
    accelerate: bool
    n_threads: int | None
    progress: bool | None
    executor: Any

    weights_: Floats
    means_: Floats
    converged_: bool
    collapsed_: bool
    n_iter_: int
    log_likelihood_: float
    trace_: Floats
    lower_bound_: float
    lower_bounds_: Floats
    _redundant: Mask | None = None
    _training_totals: Floats
    _n_free_df = 0

    @abstractmethod
    def _problem(
        self, table: Table, weights: Floats | None, ridge: float, n_workers: int
    ) -> Problem:
        """Check the family's own options, and set it up on these data."""

    @abstractmethod
    def _initial_shapes(self, n_features: int) -> tuple[tuple[int, ...], ...]:
        """The shape of each of `_parameter_names`."""

    def _score(
        self,
        samples: Samples,
        ignored: Mask | None,
        assignment: Assignment,
        log_density: Floats | None,
        posterior: Floats | None,
        labels: Codes | None,
    ) -> float:
        """The kernel's E-step under the fitted attributes. `ignored` features read as zero."""
        raise NotImplementedError

    @abstractmethod
    def _n_parameters(self) -> int:
        """Free parameters, leaving out those of redundant features."""

    @abstractmethod
    def _draw(self, component: int, size: int, rng: "np.random.Generator") -> Floats:
        """Samples from one component, less its mean."""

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

    def _estimate(self, table: Table, weights: Floats | None) -> dict[str, Any]:
        # Small weights would loosen the rule on the total log-likelihood, and void BIC's penalty.
        weight_unit = 1.0 if weights is None else min(weights.max(), 1.0)
        weights = None if weights is None else weights / weight_unit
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

    def _expect(
        self,
        table: Table,
        assignment: Assignment = Assignment.POSTERIOR,
        log_density: Floats | None = None,
        posterior: Floats | None = None,
        labels: Codes | None = None,
    ) -> float:
        if not isinstance(table.values, Store):
            return self._expect_in_memory(table, assignment, log_density, posterior, labels)
        outputs, total = (log_density, posterior, labels), 0.0
        kinds = [None if out is None else (out.shape[1:], out.dtype) for out in outputs]
        try:
            for rows, (part, pieces) in table.values.map(
                SAMPLES, partial(self._expect_in_block, assignment, kinds)
            ):
                total += part
                for out, piece in zip(outputs, pieces, strict=True):
                    if out is not None:
                        out[rows] = piece
        except NonFiniteError:
            raise non_finite_error(table, self._takes_nan) from None
        return total

    def _expect_in_block(
        self, assignment: Assignment, kinds: list[Any], block: Array
    ) -> tuple[float, list[Any]]:
        pieces = [kind and np.empty((len(block), *kind[0]), kind[1]) for kind in kinds]
        return self._expect_in_memory(Table(block), assignment, *pieces), pieces

    def _expect_in_memory(
        self,
        table: Table,
        assignment: Assignment,
        log_density: Floats | None,
        posterior: Floats | None,
        labels: Codes | None,
    ) -> float:
        # New samples may break a constant or a duplicate, and that would drown the other features.
        ignored = None if posterior is None and labels is None else self._redundant
        samples = self._read(table, ignored)
        total = self._score(samples, ignored, assignment, log_density, posterior, labels)
        if not math.isfinite(total):
            raise non_finite_error(table)
        return total

    @staticmethod
    def _read(table: Table, ignored: Mask | None) -> Samples:
        if ignored is None:
            return Samples(Matrix(table.values))
        return Samples(Matrix(table.values), np.zeros(len(ignored)), np.where(ignored, 0.0, 1.0))

    def _scoring_workers(self, samples: Samples) -> int:
        return thread_count(self.n_threads, 30.0 * samples.n_samples * self.means_.size)

    def __sklearn_is_fitted__(self) -> bool:
        return "means_" in self.__dict__

    def _new_samples(self, X: Data) -> Table:
        # As in scikit-learn, a model may be assembled by setting its attributes.
        if "n_features_in_" not in self.__dict__ and "means_" in self.__dict__:
            self.n_features_in_ = np.shape(self.means_)[-1]
        return super()._new_samples(X)

    def _of_few_rows(self, X: Data, output: int) -> Array | None:
        """A short cut for hot loops, where a family has one and X suits it."""
        return None

    def predict(self, X: Data) -> Indices:
        """The most probable component of each sample."""
        if (found := self._of_few_rows(X, _LABELS)) is not None:
            return found
        table = self._new_samples(X)
        labels = np.empty(len(table.values), np.int32)
        self._expect(table, Assignment.LIKELIEST, labels=labels)
        return labels.astype(np.intp)

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Indices:
        """Fit, and return the most probable component of each sample."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict_proba(self, X: Data) -> Floats:
        """The posterior probability of each component, shaped (n_samples, n_components)."""
        if (found := self._of_few_rows(X, _POSTERIOR)) is not None:
            return found
        table = self._new_samples(X)
        posterior = np.empty((len(table.values), len(self.weights_)))
        self._expect(table, posterior=posterior)
        return posterior

    def score_samples(self, X: Data) -> Floats:
        """The log density of each sample."""
        if (found := self._of_few_rows(X, _LOG_DENSITY)) is not None:
            return found
        table = self._new_samples(X)
        log_density = np.empty(len(table.values))
        self._expect(table, log_density=log_density)
        return log_density

    def score(self, X: Data, y: Data = None) -> float:
        """The mean log density of the samples."""
        table = self._new_samples(X)
        return self._expect(table) / len(table.values)

    def _deviance_and_size(self, X: Data, hard: bool = False) -> tuple[float, float]:
        if X is None:
            self._require_fit()
            return -2 * float(self._training_totals[int(hard)]), float(self._training_totals[2])
        table = self._new_samples(X)
        total = self._expect(table, Assignment.LIKELIEST if hard else Assignment.POSTERIOR)
        return -2 * total, len(table.values)

    def n_parameters(self) -> int:
        """The number of free parameters, d."""
        self._require_fit()
        return self._n_parameters() + self._n_free_df

    def aic(self, X: Data = None) -> float:
        """``-2 log L + 2 d`` on `X`, by default the training data. Lower is better."""
        return self._deviance_and_size(X)[0] + 2 * self.n_parameters()

    def bic(self, X: Data = None) -> float:
        """``-2 log L + d log n`` on `X`, by default the training data. Lower is better."""
        deviance, size = self._deviance_and_size(X)
        return deviance + self.n_parameters() * math.log(size)

    def icl(self, X: Data = None) -> float:
        """BIC less twice the summed log of each sample's largest posterior. Lower is better."""
        deviance, size = self._deviance_and_size(X, hard=True)
        return deviance + self.n_parameters() * math.log(size)

    def _n_informative(self) -> int:
        return int(self.means_.shape[1] - (0 if self._redundant is None else self._redundant.sum()))

    def _fitted_tails(self) -> tuple[Tails | None, Floats | None]:
        """For the kernel to score with; both are None for normal components."""
        df = self.__dict__.get("df_")
        if df is None:
            return None, None
        inverse_df = 1 / check_initial("df_", df, (len(self.weights_),))
        return Tails(len(inverse_df), self._n_informative(), Freedom.FIXED, False), inverse_df

    def sample(self, n_samples: int = 1, *, rng: Seed = None) -> tuple[Floats, Indices]:
        """Draw samples and their components, grouped by component. `rng` overrides the seed."""
        self._require_fit()
        n_samples = check_integer("n_samples", n_samples)
        require_memory(
            3 * n_samples * self.means_.shape[1], f"n_samples={n_samples}", "Draw fewer."
        )
        generator = as_generator(self.random_state if rng is None else rng)
        sizes = generator.multinomial(n_samples, self.weights_ / self.weights_.sum())
        labels = np.repeat(np.arange(len(sizes)), sizes)
        X = np.concatenate([self._draw(k, size, generator) for k, size in enumerate(sizes)])
        if (df := self.__dict__.get("df_")) is not None:
            X *= np.sqrt(df[labels] / generator.chisquare(df[labels]))[:, None]
        return X + self._component_means()[labels], labels

    def _component_means(self) -> Floats:
        return self.means_
