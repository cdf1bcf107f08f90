"""The best few of many scores, without sorting them all."""

import numpy as np

from fastmix._core.typing import Floats, Indices


def largest(scores: Floats, count: int) -> Indices:
    """The positions of the `count` largest, in descending order. Of equal ones, the first wins."""
    if len(scores) < 8 * count + 256:
        return (-scores).argsort(kind="stable")[:count]
    chosen = (scores >= np.partition(scores, -count)[-count]).nonzero()[0]
    return chosen[(-scores[chosen]).argsort(kind="stable")[:count]]
