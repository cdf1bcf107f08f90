"""Estimates of a classifier's error rate."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastmix._core.distributions import normal_margin
from fastmix._core.folds import Split
from fastmix._core.options import check_choice, check_integer, check_number, is_integer
from fastmix._core.random import as_generator
from fastmix._core.results import Result, frame
from fastmix._core.typing import Array, Codes, Data, Floats, Seed
from fastmix.validation._study import Study, predict

if TYPE_CHECKING:
    import pandas as pd

_METHODS = ("cv", "loo", "splits", "b1", ".632", ".632+", "toussaint-sharpe", "apparent")
# Held-out errors are correlated through their shared training sets. Counting each subject as this
# much of an independent trial gives the intervals their coverage in simulation.
_WORTH_OF_A_SUBJECT = 0.5


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ErrorEstimate(Result):
    """An error rate, and what lies behind it.

    Attributes
    ----------
    error, balanced_error : float
        Over samples, and the mean over classes.
    majority_error : float
        That of always predicting the largest class: the figure to beat.
    interval : (float, float) or None
        For `error`, from the number of subjects. None for the apparent error.
    class_error : (n_classes,) array
    confusion : (n_classes, n_classes) array
        True classes in rows. Each sample counts once, shared among its predictions.
    auc : float or None
        For more classes, the mean of each against the rest. None without scores.
    predictions, sample_error : (n_samples,) arrays
        Each sample's commonest held-out prediction, and its share of wrong ones. A sample that was
        never held out has None and NaN.
    apparent_error : float or None
        For the methods that mix it in.
    pvalue : float or None
    null : array
        The errors under shuffled labels.
    """

    method: str
    classes: Array
    error: float
    balanced_error: float
    majority_error: float
    interval: tuple[float, float] | None
    class_error: Floats
    confusion: Floats
    auc: float | None
    predictions: Array
    sample_error: Floats
    apparent_error: float | None
    pvalue: float | None
    null: Floats

    def to_frame(self) -> "pd.DataFrame":
        """A row for each true class: its error, and how its samples were predicted."""
        counts = {
            f"as_{label}": column
            for label, column in zip(self.classes.tolist(), self.confusion.T, strict=True)
        }
        return frame({"error": self.class_error, **counts}, self.classes, "class")

    def _summary(self) -> str:
        interval = "" if self.interval is None else " ({:.3f} to {:.3f})".format(*self.interval)
        chance = "" if self.pvalue is None else f", p {self.pvalue:.3g}"
        return (
            f"{self.method} {self.error:.3f}{interval}, majority {self.majority_error:.3f}{chance}"
        )


def plus_rule(apparent: float, b1: float, gamma: float) -> tuple[float, float]:
    """The .632+ weight and estimate (Efron and Tibshirani 1997), for no-information rate gamma."""
    b1 = min(b1, gamma)
    overfitting = (b1 - apparent) / (gamma - apparent) if b1 > apparent and gamma > apparent else 0
    weight = 0.632 / (1 - 0.368 * overfitting)
    return weight, (1 - weight) * apparent + weight * b1


def _concordance(scores: Floats, truth: Codes) -> Floats:
    """For each class against the rest: the pairs ranked rightly, and all pairs."""
    counts = np.zeros((2, scores.shape[1]))
    for k, column in enumerate(scores.T):
        own, others = column[truth == k], np.sort(column[truth != k])
        below = others.searchsorted(own, "left") + others.searchsorted(own, "right")
        counts[:, k] = below.sum() / 2, len(own) * len(others)
    return counts


def _auc(scored: list[tuple[Floats, Codes]]) -> float | None:
    """Scores of different fits are on different scales, so pairs come from one fit if they can."""
    if not scored:
        return None
    right, pairs = sum((_concordance(*entry) for entry in scored), np.zeros((2, 1)))
    if not pairs.all():
        right, pairs = _concordance(*map(np.concatenate, zip(*scored, strict=True)))
    return float(np.mean(right[pairs > 0] / pairs[pairs > 0])) if pairs.any() else None


class HeldOut(NamedTuple):
    shares: Floats  # (samples, classes): how each sample was predicted; NaN if it never was
    auc: float | None

    @classmethod
    def of(cls, study: Study, splits: list[Split], rng: "np.random.Generator") -> "HeldOut":
        codes = study.labels.codes
        tallies, scored = np.zeros((len(codes), len(study.labels.classes))), []
        for split, outcome in zip(splits, study.run(predict, splits, rng), strict=True):
            predicted, scores = outcome or (study.only_class(split), None)
            np.add.at(tallies, (split[1], predicted), 1)
            if scores is not None:
                scored.append((scores, codes[split[1]]))
        totals = tallies.sum(axis=1, keepdims=True)
        return cls(tallies / np.where(totals, totals, np.nan), _auc(scored))

    def errors(self, codes: Codes) -> Floats:
        return 1 - self.shares[np.arange(len(codes)), codes]


class Plan(NamedTuple):
    method: str
    cv: Any
    n_repeats: int
    n_resamples: int
    test_share: float
    weight: float

    def splits(self, study: Study, rng: "np.random.Generator") -> list[Split]:
        if self.method in ("cv", "toussaint-sharpe"):
            return study.folds(self.cv if self.method == "cv" else 2, self.n_repeats, rng)
        if self.method == "loo":
            return study.folds(len(study.owners), 1, rng)
        if self.method == "splits":
            return study.random_splits(self.n_resamples, self.test_share, rng)
        return study.bootstrap(self.n_resamples, rng)

    def by_chance(self, study: Study, _: int, rng: "np.random.Generator") -> float:
        return self.estimate(study.shuffled(rng), rng)[0]

    def estimate(
        self, study: Study, rng: "np.random.Generator"
    ) -> tuple[float, Floats, HeldOut, float | None]:
        """The error, the predictions behind it, those held out, and the apparent error."""
        codes, everyone = study.labels.codes, np.arange(len(study.owners))
        splits = [(everyone, everyone)] if self.method == "apparent" else self.splits(study, rng)
        held_out = HeldOut.of(study, splits, rng)
        error = float(np.nanmean(held_out.errors(codes)))
        if self.method in ("cv", "loo", "splits", "b1", "apparent"):
            return error, held_out.shares, held_out, error if self.method == "apparent" else None
        own = HeldOut.of(study, [(everyone, everyone)], rng)
        apparent = float(own.errors(codes).mean())
        weight = 0.632 if self.method == ".632" else self.weight
        mixed = (1 - weight) * apparent + weight * error
        if self.method == ".632+":
            gamma = np.bincount(codes) @ (1 - own.shares.mean(axis=0)) / len(codes)
            weight, mixed = plus_rule(apparent, error, float(gamma))
        return mixed, (1 - weight) * own.shares + weight * held_out.shares, held_out, apparent


def wilson_interval(rate: float, n_trials: float, level: float) -> tuple[float, float]:
    z = normal_margin(level)
    margin = z * math.sqrt(n_trials * rate * (1 - rate) + z * z / 4)
    low, high = (
        (n_trials * rate + z * z / 2 + side) / (n_trials + z * z) for side in (-margin, margin)
    )
    return max(min(low, rate), 0.0), min(max(high, rate), 1.0)


def estimate_error(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    method: str = "cv",
    cv: Any = 10,
    n_repeats: int = 1,
    n_resamples: int = 100,
    test_share: float = 1 / 3,
    weight: float = 0.5,
    groups: Data = None,
    n_shuffles: int = 0,
    level: float = 0.95,
    rng: Seed = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
) -> ErrorEstimate:
    """Estimate the error of a classifier, refitting all of it in every resample.

    Gene selection and tuning must be part of `estimator`, as a pipeline if need be. Genes chosen
    beforehand on these samples make any estimate too low (Ambroise and McLachlan 2002).

    Parameters
    ----------
    estimator : classifier
        Ours, or any that follows scikit-learn's protocol. It is not changed.
    method : {"cv", "loo", "splits", "b1", ".632", ".632+", "toussaint-sharpe", "apparent"}
        "b1" is the leave-one-out bootstrap. "toussaint-sharpe" gives two-fold cross-validation this
        `weight`, and the apparent error the rest.
    cv, n_repeats
        A fold count, a splitter or a list of (train, test) rows; and how often to repeat a count.
    n_resamples, test_share
        For the bootstrap methods and "splits".
    groups : (n_samples,) labels or None
        The subject of each sample. A subject's samples, and a bootstrap's copies, stay on one side
        of every split, the estimator's own `cv` included.
    n_shuffles : int
        Repeat the whole estimate on this many shuffles of the labels, for a p-value against chance.
    level : float
        Of the interval.
    executor : concurrent.futures.Executor or None
        Runs the resamples, in place of `n_threads`.

    Examples
    --------
    >>> from fastmix.classify import SVMRFE
    >>> X, y = np.random.default_rng(0).normal(size=(40, 1000)), np.arange(40) % 2
    >>> estimate_error(SVMRFE(8), X, y, method="apparent").error
    0.0
    >>> estimate_error(SVMRFE(8), X, y, n_repeats=5, rng=0).error > 0.3
    True
    """
    plan = Plan(
        check_choice("method", method, _METHODS),
        cv,
        n_repeats,
        check_integer("n_resamples", n_resamples),
        check_number("test_share", test_share, 1e-9, 1 - 1e-9),
        check_number("weight", weight, most=1),
    )
    n_shuffles = check_integer("n_shuffles", n_shuffles, least=0)
    level = check_number("level", level, 1e-9, 1 - 1e-9)
    study = Study.of(estimator, X, y, groups, n_threads, progress, executor)
    generator = as_generator(rng)
    if study.owners.max() == 0:
        raise ValueError("groups has only one group, so nothing can be held out.")
    if n_shuffles and not is_integer(cv) and not hasattr(cv, "get_n_splits"):
        plan = plan._replace(cv=list(cv))
    with study.workers:
        error, shares, held_out, apparent = plan.estimate(study, generator)
        null = np.array(
            study.repeat(plan.by_chance, n_shuffles, generator, "shuffles") if n_shuffles else []
        )
    (classes, codes), tested = study.labels, ~np.isnan(shares[:, 0])
    confusion = np.array([shares[tested & (codes == k)].sum(axis=0) for k in range(len(classes))])
    class_error = 1 - confusion.diagonal() / np.where(
        confusion.any(axis=1), confusion.sum(axis=1), np.nan
    )
    predictions = classes[held_out.shares.argmax(axis=1)]
    if not tested.all():
        predictions = np.where(tested, predictions.astype(object), np.array(None))
    # Subjects with more samples weigh more, which Kish's formula allows for.
    sizes = np.bincount(study.owners[tested])
    n_trials = _WORTH_OF_A_SUBJECT * sizes.sum() ** 2 / np.sum(sizes**2)
    return ErrorEstimate(
        method=method,
        classes=classes,
        error=error,
        balanced_error=float(np.nanmean(class_error)),
        majority_error=float(1 - np.bincount(codes).max() / len(codes)),
        interval=None if method == "apparent" else wilson_interval(error, float(n_trials), level),
        class_error=class_error,
        confusion=confusion,
        auc=held_out.auc,
        predictions=predictions,
        sample_error=held_out.errors(codes),
        apparent_error=apparent,
        pvalue=float((1 + np.sum(null <= error + 1e-12)) / (1 + n_shuffles))
        if n_shuffles
        else None,
        null=null,
    )
