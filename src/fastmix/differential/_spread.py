"""Allowing for two classes of which one is the noisier, in feature after feature.

Their samples are not exchangeable, so a pooled variance or a permutation null would call too many.
One feature says little about the ratio of the variances, but thousands fix it.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmix._core.typing import Array, Floats
from fastmix.differential._estimates import Estimates
from fastmix.differential._tail_area import tail_area

_FEWEST_FEATURES = 20
_STANDARD_ERRORS = 4
_LEAST_RATIO = 2.0  # Welch's t under permutation bears less than this
_LEAST_INFLATION = 1.05
_WILD = 20  # a log ratio beyond this comes from a class that is constant but for rounding


class Spread(NamedTuple):
    sizes: Array  # of the two classes
    ratio: float = 1.0  # the typical variance of the second over the first's, if clearly not 1

    @classmethod
    def of(cls, counts: Array, deviations: Floats) -> "Spread":
        """From the (classes, features) sizes and standard deviations."""
        if len(deviations) != 2 or deviations.shape[1] < _FEWEST_FEATURES:
            return cls(np.full(2, 2))
        from scipy.special import digamma

        sizes = counts.max(axis=1)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            half_df = (np.arange(sizes.max() + 1) - 1) / 2
            bias = digamma(half_df) - np.log(half_df)  # of the log of a normal sample's variance
            logs = 2 * np.log(deviations[1] / deviations[0]) - bias[counts[1]] + bias[counts[0]]
        logs = logs[np.abs(logs) < _WILD]
        if len(logs) < _FEWEST_FEATURES:
            return cls(sizes)
        mean = logs.mean()
        is_clear = mean**2 * len(logs) > _STANDARD_ERRORS**2 * logs.var()
        return cls(sizes, math.exp(mean) if is_clear else 1.0)

    @property
    def is_marked(self) -> bool:
        return not 1 / _LEAST_RATIO < self.ratio < _LEAST_RATIO

    @property
    def inflation(self) -> float:
        """How far a pooled variance understates the standard error; 1 unless that matters."""
        if self.ratio == 1:
            return 1.0
        first, second = self.sizes.tolist()
        pooled = (first - 1 + (second - 1) * self.ratio) / (first + second - 2)
        factor = math.sqrt((second + first * self.ratio) / (first + second) / pooled)
        return factor if factor > _LEAST_INFLATION else 1.0

    def pvalues(self, estimates: Estimates, sides: tuple[float, float]) -> Floats | None:
        """Of the t test that weights the classes by this ratio; None unless the ratio matters."""
        if not self.is_marked:
            return None
        counts, scales = estimates.counts, np.sqrt([[1.0], [self.ratio]])
        df = counts.sum(axis=0) - 2.0
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            roots = np.nan_to_num(estimates.deviations * np.sqrt(counts - 1)) / scales
            error = np.hypot(*roots) * np.sqrt(np.sum(scales**2 / counts, axis=0) / df)
            return tail_area(estimates.effect / error, df, 1, sides)
