"""Averaging technical replicates."""

from typing import Any

import numpy as np

from fastmix._core.moments import Groups
from fastmix._core.per_sample import as_labels
from fastmix._core.table import as_table
from fastmix._core.transformer import like
from fastmix._core.typing import Data
from fastmix.preprocess._base import feature_moments


def average_replicates(X: Data, groups: Data, *, n_threads: int | None = None) -> Any:
    """The mean of the rows in each of `groups`, in order of first appearance. NaN is left out.

    A pandas result is indexed by the group. To average replicate probes, pass ``X.T``.
    """
    table = as_table(X)
    labels = as_labels(groups, "groups", table)
    labels = labels.reordered(np.unique(labels.codes, return_index=True)[1].argsort())
    means = feature_moments(table, Groups.by_code(labels.codes, len(labels.classes)), n_threads)[1]
    return like(X, means, table.feature_names, labels.classes)
