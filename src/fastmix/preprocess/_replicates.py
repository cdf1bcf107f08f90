"""Averaging technical replicates."""

from typing import Any

import numpy as np

from fastmix._core.finite import non_finite_error
from fastmix._core.moments import Groups, group_moments
from fastmix._core.per_sample import as_labels
from fastmix._core.table import as_table
from fastmix._core.transformer import like
from fastmix._core.typing import Data


def average_replicates(X: Data, groups: Data, *, n_threads: int | None = None) -> Any:
    """The mean of the rows in each of `groups`, in order of first appearance. NaN is left out.

    A pandas result is indexed by the group. To average replicate probes, pass ``X.T``.
    """
    table = as_table(X)
    labels = as_labels(groups, "groups", table)
    labels = labels.reordered(np.unique(labels.codes, return_index=True)[1].argsort())
    n_groups = len(labels.classes)
    moments = group_moments(
        table.values, Groups.by_code(labels.codes, n_groups), n_threads, pooled=n_groups
    )
    if moments.has_infinite:
        raise non_finite_error(table, allow_missing=True)
    means = moments.mean
    means *= moments.unit
    means += moments.origin
    return like(X, means, table.feature_names, labels.classes)
