"""What every mixture estimator shares: the fit around a family, and the scoring methods."""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np

from fastmix._core.em import Run, Stopping, best_run, run_from
from fastmix._core.estimator import Estimator
from fastmix._core.exceptions import CollapseWarning, ConvergenceWarning, warn
from fastmix._core.limits import require_memory
from fastmix._core.options import check_choice, check_flag, check_integer, check_number, check_seed
from fastmix._core.per_sample import as_labels, as_weights
from fastmix._core.progress import Progress
from fastmix._core.random import as_generator, task_streams
from fastmix._core.table import Table, as_floats, as_table, non_finite_error
from fastmix._core.threads import thread_count
from fastmix._core.typing import Codes, Data, Floats, Indices, Mask, Seed
from fastmix._kernels.family import Assignment, Family
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.samples import Samples
from fastmix.mixture._partitions import METHODS, Partition, Partitioner
from fastmix.mixture._units import Units

_SPARE_STARTS = 9  # tried, one at a time, while every start has collapsed
_SPLIT_PASSES_FROM = 1e8  # multiply-adds a step at which threads share a pass, not the starts


def check_initial(name: str, value: Data, shape: tuple[int, ...]) -> Floats:
    array = as_floats(value, name)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, with shape {shape}; got shape {array.shape}.")
    return array


class Problem(ABC):
    """One family on one data set, in standardised units. A new family implements this."""

    units: Units
    n_components: int

    @abstractmethod
    def family(self, n_workers: int) -> Family:
        """A kernel object for one thread to drive."""

    @abstractmethod
    def start(self, family: Any, partition: Partition) -> Floats:
        """A parameter vector that fits each part."""

    @abstractmethod
    def impose(self, parameters: Floats, given: dict[str, Floats]) -> None:
        """Overwrite parts of a parameter vector with initial values in the units of X."""

    @abstractmethod
    def attributes(self, family: Any, parameters: Floats) -> dict[str, Any]:
        """The fitted attributes, in the units of X."""


class Mixture(Estimator, ABC):
    _kind = "density_estimator"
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
    _total_weight: float
    _hard_log_likelihood: float

    @abstractmethod
    def _problem(
        self, table: Table, weights: Floats | None, ridge: float, n_workers: int
    ) -> Problem:
        """Check the family's own options, and set it up on these data."""

    @abstractmethod
    def _initial_shapes(self, n_features: int) -> tuple[tuple[int, ...], ...]:
        """The shape of each of `_parameter_names`."""

    @abstractmethod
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

    @abstractmethod
    def _n_parameters(self) -> int:
        """Free parameters, leaving out those of redundant features."""

    @abstractmethod
    def _draw(self, component: int, size: int, rng: "np.random.Generator") -> Floats:
        """Samples from one component, less its mean."""

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fit to samples x features `X`. A weight counts as that many copies; `y` is ignored."""
        table = as_table(X)
        n_samples, n_features = table.values.shape
        g = check_integer("n_components", self.n_components)
        if n_samples < max(g, 2):
            raise ValueError(
                f"X has n_samples={n_samples}, but n_components={g} needs at least {max(g, 2)}."
            )
        weights, weight_unit = None, 1.0
        if sample_weight is not None:
            weights = as_weights(sample_weight, "sample_weight", table)
            # Small weights would otherwise loosen the rule on the total log-likelihood.
            weight_unit = min(weights.max(), 1.0)
            weights = weights / weight_unit
        ridge = 0.0 if self.reg_covar is None else check_number("reg_covar", self.reg_covar)
        n_workers = thread_count(self.n_threads, 3e3 * n_samples * n_features * g)
        problem = self._problem(table, weights, ridge, n_workers)
        family = problem.family(n_workers)
        run = self._search(problem, family, table, n_workers)
        if not math.isfinite(run.trace[-1]):
            raise ValueError(
                "The likelihood is not finite. Check the initial values and X's scale."
            )

        family.assign_by(Assignment.LIKELIEST)
        units = problem.units
        total_weight = units.samples.total_weight * weight_unit
        jacobian = total_weight * float(np.log(units.scale).sum())
        hard_log_likelihood = family.update(run.parameters, None) * weight_unit - jacobian
        trace = run.trace * weight_unit - jacobian
        lower_bounds = trace[:-1] / total_weight
        redundant = units.redundant
        attributes = problem.attributes(family, run.parameters)
        self._report(run, trace)
        self._commit(
            table,
            converged_=run.converged,
            collapsed_=run.collapsed,
            n_iter_=len(trace) - 1,
            log_likelihood_=float(trace[-1]),
            trace_=trace[1:],
            lower_bound_=float(lower_bounds[-1]) if len(lower_bounds) else -math.inf,
            lower_bounds_=lower_bounds,
            _redundant=redundant if not ridge and redundant.any() else None,
            _total_weight=total_weight,
            _hard_log_likelihood=hard_log_likelihood,
            **attributes,
        )
        return self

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
        units = problem.units
        stopping = self._stopping(units.samples.total_weight)
        n_init = check_integer("n_init", self.n_init)
        method = check_choice("init_params", self.init_params, METHODS)
        check_seed("random_state", self.random_state)
        given, labels = self._given_values(table), self._given_labels(table)
        is_random = labels is None and "means" not in given
        n_init = n_init if is_random else 1
        shares_starts = n_workers > 1 and n_init > 1 and family.cost < _SPLIT_PASSES_FROM

        def run_start(rng: "np.random.Generator | None") -> Run:
            own = problem.family(1) if shares_starts else family
            if len(given) == len(self._parameter_names):
                start = np.zeros(own.n_parameters)
            else:
                partitioner = Partitioner(
                    units, problem.n_components, 1 if shares_starts else n_workers
                )
                if rng is not None:
                    partition = partitioner.draw(method, rng)
                elif labels is not None:
                    partition = partitioner.from_labels(labels)
                else:
                    partition = partitioner.from_centres(
                        (given["means"] - units.centre) / units.scale
                    )
                start = problem.start(own, partition)
            problem.impose(start, given)
            return run_from(own, start, stopping, bar)

        with Progress(self.progress, n_init * stopping.max_iter, "EM") as bar:
            if not is_random:
                return run_start(None)
            rng = as_generator(self.random_state, "random_state")
            streams = [rng] if n_init == 1 else task_streams(rng, n_init)
            best = best_run(
                [partial(run_start, s) for s in streams], n_workers if shares_starts else 1
            )
            for spare in range(_SPARE_STARTS if stopping.least_step is None else 0):
                if not best.collapsed:
                    break
                method = METHODS[(spare + 2) % len(METHODS)]
                best = max(best, run_start(rng), key=lambda run: run.merit)
            return best

    def _report(self, run: Run, trace: Floats) -> None:
        if self.verbose:
            interval = check_integer("verbose_interval", self.verbose_interval)
            for step in [*range(0, len(trace) - 1, interval), len(trace) - 1]:
                print(f"Iteration {step}: log-likelihood {trace[step]:.6f}")
        if run.collapsed:
            warn(
                "Every start collapsed: a component sits on tied, collinear or too few samples, so "
                "the likelihood is not comparable with other fits. Use fewer components or factors "
                "or a simpler covariance, drop duplicated features, or set reg_covar.",
                CollapseWarning,
            )
        if not run.converged and len(trace) > 1:
            warn(
                f"EM did not converge in {len(trace) - 1} iterations. Raise max_iter.",
                ConvergenceWarning,
            )

    def _expect(
        self,
        table: Table,
        assignment: Assignment = Assignment.POSTERIOR,
        log_density: Floats | None = None,
        posterior: Floats | None = None,
        labels: Codes | None = None,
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

    def predict(self, X: Data) -> Indices:
        """The most probable component of each sample."""
        table = self._new_samples(X)
        labels = np.empty(len(table.values), np.int32)
        self._expect(table, Assignment.LIKELIEST, labels=labels)
        return labels.astype(np.intp)

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Indices:
        """Fit, and return the most probable component of each sample."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict_proba(self, X: Data) -> Floats:
        """The posterior probability of each component, shaped (n_samples, n_components)."""
        table = self._new_samples(X)
        posterior = np.empty((len(table.values), len(self.weights_)))
        self._expect(table, posterior=posterior)
        return posterior

    def score_samples(self, X: Data) -> Floats:
        """The log density of each sample."""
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
            total = self._hard_log_likelihood if hard else self.log_likelihood_
            return -2 * total, self._total_weight
        table = self._new_samples(X)
        total = self._expect(table, Assignment.LIKELIEST if hard else Assignment.POSTERIOR)
        return -2 * total, len(table.values)

    def aic(self, X: Data = None) -> float:
        """``-2 log L + 2 d`` on `X`, by default the training data. Lower is better."""
        return self._deviance_and_size(X)[0] + 2 * self._n_parameters()

    def bic(self, X: Data = None) -> float:
        """``-2 log L + d log n`` on `X`, by default the training data. Lower is better."""
        deviance, size = self._deviance_and_size(X)
        return deviance + self._n_parameters() * math.log(size)

    def icl(self, X: Data = None) -> float:
        """BIC less twice the summed log of each sample's largest posterior. Lower is better."""
        deviance, size = self._deviance_and_size(X, hard=True)
        return deviance + self._n_parameters() * math.log(size)

    def _n_informative(self) -> int:
        return int(self.means_.shape[1] - (0 if self._redundant is None else self._redundant.sum()))

    def sample(self, n_samples: int = 1, *, rng: Seed = None) -> tuple[Floats, Indices]:
        """Draw samples and their components, grouped by component. `rng` overrides the seed."""
        self._require_fit()
        n_samples = check_integer("n_samples", n_samples)
        require_memory(
            3 * n_samples * self.means_.shape[1], f"n_samples={n_samples}", "Draw fewer."
        )
        generator = as_generator(self.random_state if rng is None else rng)
        sizes = generator.multinomial(n_samples, self.weights_ / self.weights_.sum())
        parts = [self._draw(k, size, generator) + self.means_[k] for k, size in enumerate(sizes)]
        return np.concatenate(parts), np.repeat(np.arange(len(sizes)), sizes)
