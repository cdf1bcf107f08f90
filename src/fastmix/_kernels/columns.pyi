from enum import IntEnum

from fastmix._core.typing import Array, Floats
from fastmix._kernels.tails import Freedom

class Outcome(IntEnum):
    CONVERGED = 0
    UNCONVERGED = 1
    COLLAPSED = 2

def fit_starts(
    columns: Floats,
    n_present: Floats,
    parameters: Floats,
    is_t: bool,
    freedom: Freedom,
    tied: bool,
    least_variance: float,
    tolerance: float,
    most_cycles: int,
    log_likelihoods: Floats,
    outcomes: Array,
) -> None: ...
