"""The `cv` argument."""

from typing import Any

import numpy as np

from fastmix._core.options import check_integer, is_integer
from fastmix._core.per_sample import Labels, as_labels
from fastmix._core.store import Store
from fastmix._core.table import Table
from fastmix._core.typing import Codes, Data, Indices

Split = tuple[Indices, Indices]


def dealing_order(
    codes: Codes, rng: "np.random.Generator", subjects: Codes | None
) -> tuple[Indices, int]:
    """Each sample's subject's place when subjects are shuffled within classes, and their number."""
    if subjects is None:
        members, classes = np.arange(len(codes)), codes
    else:
        _, firsts, members = np.unique(subjects, return_index=True, return_inverse=True)
        classes = codes[firsts]
    shuffled = rng.permutation(len(classes))
    return shuffled[classes[shuffled].argsort(kind="stable")].argsort()[members], len(classes)


def stratified_folds(
    codes: Codes, n_folds: int, rng: "np.random.Generator", subjects: Codes | None = None
) -> list[Split]:
    """Deal the shuffled subjects of each class in turn round the folds."""
    place, n_subjects = dealing_order(codes, rng, subjects)
    if n_subjects < 2:
        raise ValueError(
            "Cross-validation needs two samples in different groups; there is one sample or group."
        )
    n_folds = min(n_folds, n_subjects)
    fold = place % n_folds
    return [((fold != k).nonzero()[0], (fold == k).nonzero()[0]) for k in range(n_folds)]


def _as_indices(part: Data, n_samples: int) -> Indices:
    indices = np.asarray(part)
    if indices.dtype == bool and indices.shape == (n_samples,):
        indices = indices.nonzero()[0]
    is_listing = indices.ndim == 1 and indices.size > 0 and indices.dtype.kind in "iu"
    if not is_listing or indices.min() < 0 or indices.max() >= n_samples:
        raise ValueError(
            f"Each part of a split in cv must list one or more rows from 0 to {n_samples - 1}."
        )
    return np.ascontiguousarray(indices, dtype=np.intp)


def as_splits(
    cv: Any, table: Table, labels: Labels, rng: "np.random.Generator", subjects: Codes | None = None
) -> list[Split]:
    """(train, test) rows from a fold count, a scikit-learn splitter or a list of pairs."""
    if is_integer(cv):
        return stratified_folds(labels.codes, check_integer("cv", cv, least=2), rng, subjects)
    if hasattr(cv, "get_n_splits"):
        uses_groups = () if subjects is None else (subjects,)
        cv = cv.split(
            np.broadcast_to(0.0, table.values.shape)
            if isinstance(table.values, Store)
            else table.values,
            labels.classes[labels.codes],
            *uses_groups,
        )
    pairs = list(cv) if hasattr(cv, "__iter__") else []
    if not pairs or any(not hasattr(pair, "__len__") or len(pair) != 2 for pair in pairs):
        raise ValueError(
            "cv must be a fold count, a scikit-learn splitter or a list of (train, test) pairs; "
            f"got {cv!r:.80}."
        )
    n_samples = len(labels.codes)
    splits = [
        (_as_indices(train, n_samples), _as_indices(test, n_samples)) for train, test in pairs
    ]
    owners = np.arange(n_samples) if subjects is None else subjects
    for train, test in splits:
        if np.bincount(owners[train], minlength=n_samples)[owners[test]].any():
            raise ValueError("A split in cv tests on rows that it trains on, or on their groups.")
    return splits


def as_subjects(groups: Data, table: Table) -> Codes | None:
    return None if groups is None else as_labels(groups, "groups", table).codes
