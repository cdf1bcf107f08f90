"""Per-feature moments within groups of samples."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate
from operator import or_
from typing import NamedTuple

import numpy as np

from fastmix._core.finite import non_finite_error, require_squarable
from fastmix._core.per_feature import Joined
from fastmix._core.store import FEATURES, Store
from fastmix._core.table import Table
from fastmix._core.threads import cut, map_tasks, thread_count
from fastmix._core.typing import Array, Codes, Floats, Indices
from fastmix._kernels import moments as kernel
from fastmix._kernels.matrix import Matrix

_HELD_MOMENTS = 2**22  # doubles


def sets_at_once(n_features: int, n_classes: int = 3) -> int:
    """How many training sets can have their moments taken in one pass over X."""
    return max(2, _HELD_MOMENTS // ((n_classes + 1) * n_features))


class Groups(NamedTuple):
    """Group k is the samples members[bounds[k]:bounds[k + 1]]."""

    members: Indices
    bounds: Indices

    @classmethod
    def everyone(cls, n_samples: int) -> "Groups":
        return cls(np.arange(n_samples), np.array([0, n_samples], np.intp))

    @classmethod
    def by_code(cls, codes: Codes, n_groups: int) -> "Groups":
        bounds = np.zeros(n_groups + 1, np.intp)
        np.bincount(codes, minlength=n_groups).cumsum(out=bounds[1:])
        return cls(codes.argsort(kind="stable"), bounds)

    @classmethod
    def by_set_and_code(cls, codes: Codes, n_codes: int, sets: Sequence[Indices]) -> "Groups":
        """The classes of the first set of rows, then those of the second, and so on."""
        parts = []
        for rows in sets:
            by_class = cls.by_code(codes[rows], n_codes)
            parts.append(by_class._replace(members=rows[by_class.members]))
        return cls.joined(parts) if len(parts) > 1 else parts[0]

    @classmethod
    def joined(cls, parts: Sequence["Groups"]) -> "Groups":
        starts = accumulate((len(part.members) for part in parts), initial=0)
        bounds = [part.bounds[1:] + start for part, start in zip(parts, starts, strict=False)]
        members = np.concatenate([part.members for part in parts])
        return cls(members, np.concatenate([[0], *bounds]))

    @property
    def sizes(self) -> Indices:
        return self.bounds[1:] - self.bounds[:-1]


class Moments(NamedTuple):
    """Moments of (X - origin) / unit, which are exact to rounding at any offset and scale."""

    origin: Floats  # (p,)
    unit: Floats  # (p,)
    mean: Floats  # (groups, p); NaN where a group has no value
    squares: Floats  # (groups / pooled, p), about each group's mean
    counts: Floats  # (groups, p), or (0, p) if not asked for
    has_missing: bool
    has_infinite: bool

    def deviations(self) -> Floats:
        """Of each group in the units of X, if counts were asked for; 0 for under two values."""
        return np.sqrt(self.squares / np.maximum(self.counts - 1, 1)) * self.unit

    def require_complete(self, table: Table) -> None:
        """For a multivariate fit, whose arithmetic follows the scale of its widest feature."""
        if self.has_missing or self.has_infinite:
            raise non_finite_error(table)
        if (widest := self.unit.max()) > 1e-300 or np.nan_to_num(self.mean).any():
            require_squarable(np.sqrt(widest))  # the fit divides by it, and never squares it


def group_moments(
    values: Array | Store,
    groups: Groups,
    n_threads: int | None,
    pooled: int = 1,
    counts: bool = False,
) -> Moments:
    """NaN is left out. Sums of squares are added over each `pooled` successive groups."""
    if isinstance(values, Store):
        work = partial(
            group_moments, groups=groups, n_threads=n_threads, pooled=pooled, counts=counts
        )
        joined, has_missing, has_infinite = Joined(values.shape[1]), False, False
        for part, moments in values.map(FEATURES, work):
            joined.put(part, moments[:5])
            has_missing |= moments.has_missing
            has_infinite |= moments.has_infinite
        return Moments._make((*joined.whole, has_missing, has_infinite))
    n_samples, n_features = values.shape
    n_groups = len(groups.bounds) - 1
    rows = np.empty((2 + n_groups * (1 + counts) + n_groups // pooled, n_features))
    origin, unit, mean = rows[0], rows[1], rows[2 : 2 + n_groups]
    squares = rows[2 + n_groups :][: n_groups // pooled]
    count = rows[len(rows) - n_groups * counts :]

    def run(part: slice) -> int:
        return kernel.group_moments(
            Matrix(values[:, part]),
            *groups,
            origin[part],
            unit[part],
            count[:, part] if counts else None,
            mean[:, part],
            squares[:, part],
        )

    cost = 2 * (3 * n_samples + len(groups.members)) * n_features
    n_workers = thread_count(n_threads, cost)
    if n_workers == 1 and cost < 1e8:
        found = run(slice(None))
    else:
        parts = cut(n_features, 10**8 * n_features // cost, n_workers)
        found = reduce(or_, map_tasks(run, parts, n_workers))
    has_missing, has_infinite = found & kernel.MISSING > 0, found & kernel.INFINITE > 0
    return Moments(origin, unit, mean, squares, count, has_missing, has_infinite)
