"""The reference distributions of large-sample tests and intervals."""

from statistics import NormalDist
from typing import Any

import numpy as np

from fastmix._core.options import check_number


def normal_margin(level: float) -> float:
    """The standard errors on each side of an interval at this level."""
    return NormalDist().inv_cdf((1 + check_number("level", level, 1e-9, 1 - 1e-9)) / 2)


def chi_square_tail(statistic: Any, df: int) -> Any:
    from scipy.special import chdtrc, erfc

    statistic = np.maximum(statistic, 0)
    return erfc(np.sqrt(statistic / 2)) if df == 1 else chdtrc(max(df, 1), statistic)
