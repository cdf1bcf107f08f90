"""What a fitted mixture can do: score, classify and draw samples."""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np

from fastmix._core.estimator import Estimator
from fastmix._core.exceptions import (
    NonFiniteError,
)
from fastmix._core.finite import non_finite_error
from fastmix._core.limits import require_memory
from fastmix._core.options import check_integer
from fastmix._core.random import as_generator
from fastmix._core.store import SAMPLES, Store
from fastmix._core.table import Table, as_floats
from fastmix._core.threads import thread_count
from fastmix._core.typing import Array, Codes, Data, Floats, Indices, Mask, Seed
from fastmix._kernels.family import Assignment
from fastmix._kernels.few_rows import Output
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.samples import Samples
from fastmix._kernels.tails import Freedom, Tails

_LABELS, _POSTERIOR, _LOG_DENSITY = map(int, Output)


def check_initial(name: str, value: Data, shape: tuple[int, ...]) -> Floats:
    array = as_floats(value, name)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, with shape {shape}; got shape {array.shape}.")
    return array


class Density(Estimator, ABC):
    _kind = "density_estimator"
    _reads_blocks = True
    random_state: Seed
    n_threads: int | None
    weights_: Floats
    means_: Floats
    _redundant: Mask | None = None
    _training_totals: Floats
    _n_free_df = 0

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
