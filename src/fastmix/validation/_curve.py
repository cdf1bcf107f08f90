"""Error against the number of genes."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmix._core.folds import Split, stratified_folds
from fastmix._core.options import check_flag, check_integer, is_integer
from fastmix._core.random import as_generator
from fastmix._core.resampler import Fold, Resampler
from fastmix._core.results import Result, frame
from fastmix._core.table import Table
from fastmix._core.typing import Array, Data, Floats, Indices, Seed
from fastmix.classify import ShrunkenCentroids, ShrunkenCentroidsCV
from fastmix.validation._study import Study, predict, resampler_for

if TYPE_CHECKING:
    import pandas as pd


def _path(
    sizes: Indices, n_genes: int, resampler: Resampler, fold: Fold
) -> tuple[Indices, Indices]:
    predicted, order = resampler.path(fold, sizes)
    return predicted, order[:n_genes].astype(np.int32)


def _mistakes(
    study: Study,
    splits: list[Split],
    sizes: Indices,
    rng: "np.random.Generator",
    counts: Array | None = None,
) -> list[Array]:
    """For each split, a (sizes, test rows) mask. Tallies the genes chosen in `counts`."""

    path = partial(_path, sizes, 0 if counts is None else sizes[0])
    mistakes = []
    for split, outcome in zip(splits, study.run(path, splits, rng), strict=True):
        predicted, order = outcome or (np.tile(study.only_class(split), (len(sizes), 1)), None)
        mistakes.append(predicted != study.labels.codes[split[1]])
        if counts is not None and order is not None:
            for row, size in zip(counts, sizes, strict=True):
                row[order[:size]] += 1
    return mistakes


def _chosen_size(
    splits: list[Split],
    sizes: Indices,
    n_folds: int,
    study: Study,
    number: int,
    stream: "np.random.Generator",
) -> int:
    train = splits[number][0]
    folds = stratified_folds(study.labels.codes[train], n_folds, stream, study.owners[train])
    inner = _mistakes(study, [(train[a], train[b]) for a, b in folds], sizes, stream)
    return _fewest_genes_of_least(np.hstack(inner).sum(axis=1))


def _nested_error(
    study: Study,
    splits: list[Split],
    mistakes: list[Array],
    sizes: Indices,
    n_folds: int,
    seed: int,
) -> float:
    """Each split's training rows choose the size by a cross-validation of their own."""
    choose = partial(_chosen_size, splits, sizes, n_folds)
    chosen = study.repeat(choose, len(splits), np.random.default_rng(seed), "nested folds")
    return float(
        np.hstack([wrong[size] for wrong, size in zip(mistakes, chosen, strict=True)]).mean()
    )


def _fewest_genes_of_least(errors: Array) -> int:
    return len(errors) - 1 - int(errors[::-1].argmin())


def _fingerprint(table: Table) -> bytes:
    return table.values.sum(axis=1, dtype=np.float64).tobytes()


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SelectionCurve(Result):
    """Errors for each gene count, from most genes to fewest.

    Attributes
    ----------
    n_features, external : (n_sizes,) arrays
        `external` repeats the selection in every fold.
    class_error : (n_sizes, n_classes) array
    internal : (n_sizes,) array or None
        With the genes chosen once, on all samples. It is biased, and is for comparison only.
    selection_counts : (n_sizes, n_features) array
        In how many of the `n_splits` each gene was chosen.
    best_n_features : int
        The fewest genes of least external error. That error is optimistic: quote `nested_error`.
    """

    n_features: Indices
    external: Floats
    class_error: Floats
    internal: Floats | None
    selection_counts: Array
    n_splits: int
    best_n_features: int
    classes: Array
    feature_names: Array | None
    _nested: "partial[float]"
    _fingerprint: bytes

    @cached_property
    def nested_error(self) -> float:
        """The error of choosing the gene count too, worked out from X on first use."""
        if _fingerprint(self._nested.args[0].resampler.table) != self._fingerprint:
            raise ValueError("X has changed since this curve was made. Call selection_curve again.")
        return self._nested()

    def marker_table(self, n_features: int | None = None) -> "pd.DataFrame":
        """How often each gene was among this many, by default the best count; commonest first."""
        size = self.best_n_features if n_features is None else n_features
        if size not in self.n_features.tolist():
            raise ValueError(f"n_features={size!r} is not one of the curve's sizes.")
        counts = self.selection_counts[self.n_features.tolist().index(size)]
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        names = order if self.feature_names is None else self.feature_names[order]
        return frame(
            {"count": counts[order], "share": counts[order] / self.n_splits}, names, "feature"
        )

    def to_frame(self) -> "pd.DataFrame":
        by_class = {
            f"error_{label}": e
            for label, e in zip(self.classes.tolist(), self.class_error.T, strict=True)
        }
        return frame(
            {"external": self.external, "internal": self.internal, **by_class},
            self.n_features,
            "n_features",
        )

    def _summary(self) -> str:
        return f"{self.n_splits} splits; least error at {self.best_n_features} genes"


def _internal_errors(
    study: Study, splits: list[Split], sizes: Indices, rng: "np.random.Generator"
) -> Floats:
    resampler, everyone = study.resampler, np.arange(len(study.owners))
    ((_, order),) = filter(
        None, study.run(partial(_path, sizes, sizes[0]), [(everyone, everyone[:1])], rng)
    )
    errors = []
    for size in sizes:
        genes = Table(resampler.table.values[:, np.sort(order[:size])])
        outcomes = study.here(resampler_for(resampler.without_selection(), genes)).run(
            predict, splits, rng
        )
        predicted = [
            outcome[0] if outcome else study.only_class(split)
            for split, outcome in zip(splits, outcomes, strict=True)
        ]
        errors.append(
            np.mean(
                np.hstack(predicted) != study.labels.codes[np.hstack([test for _, test in splits])]
            )
        )
    return np.array(errors)


def selection_curve(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    cv: Any = 10,
    n_repeats: int = 1,
    internal: bool = False,
    sizes: Data = None,
    groups: Data = None,
    rng: Seed = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
) -> SelectionCurve:
    """The cross-validated error at each gene count, with genes chosen afresh in every fold.

    Parameters
    ----------
    estimator : SVMRFE, FisherDiscriminant, WeightedVote or ShrunkenCentroids
    internal : bool
        Also give the biased curve that choosing the genes on all samples leads to.
    sizes : list of gene counts, or None
        None halves from all genes, or follows an `SVMRFE`'s schedule. For `FisherDiscriminant` it
        halves from its `n_features`, or from 32.

    The other parameters are those of `estimate_error`.
    """
    if type(estimator) is ShrunkenCentroidsCV:
        estimator = ShrunkenCentroids(
            **{name: getattr(estimator, name) for name in ("priors", "thresholding", "class_scale")}
        )
    study = Study.of(estimator, X, y, groups, n_threads, progress, executor)
    generator = as_generator(rng)
    table = study.resampler.table
    (classes, codes) = study.labels
    internal = check_flag("internal", internal)
    counts_of_genes, p = study.resampler.default_sizes(), table.values.shape[1]
    if sizes is not None:
        counts_of_genes = np.unique(
            [check_integer("Each of sizes", size) for size in np.ravel(sizes).tolist()]
        )[::-1]
        if len(counts_of_genes) == 0 or counts_of_genes[0] > p:
            raise ValueError(f"sizes must list gene counts from 1 to {p}.")
    splits = study.folds(cv, n_repeats, generator)
    counts = np.zeros((len(counts_of_genes), p), np.int32)
    with study.workers:
        mistakes = _mistakes(study, splits, counts_of_genes, generator, counts)
    study = study.here(study.resampler)  # the executor may be shut by the time it is next used
    wrong, truth = np.hstack(mistakes), codes[np.hstack([test for _, test in splits])]
    members = truth[:, None] == np.arange(len(classes))
    n_inner, seed = cv if is_integer(cv) else 10, int(generator.integers(2**63))
    return SelectionCurve(
        n_features=counts_of_genes,
        external=wrong.mean(axis=1),
        class_error=wrong.astype(np.intp)
        @ members
        / np.where(members.any(axis=0), members.sum(axis=0), np.nan),
        internal=_internal_errors(study, splits, counts_of_genes, generator) if internal else None,
        selection_counts=counts,
        n_splits=len(splits),
        best_n_features=int(counts_of_genes[_fewest_genes_of_least(wrong.sum(axis=1))]),
        classes=classes,
        feature_names=table.feature_names,
        _nested=partial(_nested_error, study, splits, mistakes, counts_of_genes, n_inner, seed),
        _fingerprint=_fingerprint(table),
    )
