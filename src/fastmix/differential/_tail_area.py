"""Tail areas of t and F."""

import numpy as np

from fastmix._core.typing import Floats
from fastmix._kernels.tail_area import log_tail


def log_two_tails(statistic: Floats, df: Floats, df1: int) -> Floats:
    """`statistic` is t, or the root of F."""
    out = np.empty(len(statistic))
    log_tail(statistic, df, df1, out)
    return out


def tail_area(statistic: Floats, df: Floats, df1: int, sides: tuple[float, float]) -> Floats:
    both = np.exp(log_two_tails(statistic, df, df1))
    if sides[0] != sides[1]:
        return both
    return np.where(statistic * sides[0] > 0, both / 2, 1 - both / 2)
