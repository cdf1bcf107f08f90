"""Principal components, from the smaller of the two product matrices."""

import numpy as np

from fastmix._core.blas import serial_blas
from fastmix._core.threads import interruptibly
from fastmix._core.typing import Floats


def _scores(centred: Floats) -> Floats:
    if centred.shape[1] <= len(centred):
        return centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
    variances, axes = np.linalg.eigh(centred @ centred.T)
    return (axes * np.sqrt(np.abs(variances)))[:, ::-1].copy()


def principal_scores(centred: Floats) -> Floats:
    """The rows on their principal axes, largest first. Distances between rows are kept."""
    rank = min(centred.shape)
    with serial_blas(24 < rank < 500):
        return interruptibly(rank * (centred.size + 9 * rank**2), _scores, centred)
