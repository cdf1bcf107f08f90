"""Adjusted p-values."""

import numpy as np

from fastmix._core.options import check_choice
from fastmix._core.typing import Data, Floats
from fastmix._kernels.multiplicity import step_down
from fastmix.fdr._pvalues import Ordered, as_scores, refuse_outside


def adjust(p: Data, method: str = "bh") -> Floats:
    """Adjust p-values for the number of tests. NaN is no test: it is not counted, and stays NaN.

    Parameters
    ----------
    p : (n_tests,) array
    method : {"bh", "by", "holm", "bonferroni"}
        Benjamini-Hochberg and Benjamini-Yekutieli control the false discovery rate, the second
        under any dependence. Holm and Bonferroni control the family-wise error rate.

    Examples
    --------
    >>> adjust([0.01, float("nan"), 0.04]).tolist()
    [0.02, nan, 0.04]
    """
    check_choice("method", method, ("bh", "by", "holm", "bonferroni"))
    values, _ = as_scores(p, "p")
    if method == "bonferroni":
        if np.fmin.reduce(values, initial=0) < 0 or np.fmax.reduce(values, initial=1) > 1:
            refuse_outside(values)
        scaled = values * (len(values) - np.count_nonzero(np.isnan(values)))
        return np.minimum(scaled, 1, out=scaled)
    ordered = Ordered.of(values)
    if method == "holm":
        adjusted = ordered.blank()
        step_down(ordered.ascending, ordered.order, adjusted)
        return adjusted
    if method == "by":
        return ordered.stepped_up(float(np.sum(1 / np.arange(1.0, len(ordered.order) + 1))))
    return ordered.stepped_up()
