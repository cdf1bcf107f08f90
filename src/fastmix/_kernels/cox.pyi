from fastmix._core.typing import Array, Floats, Indices
from fastmix._kernels.matrix import Matrix

EVENT: int
ENDS_TIES: int
STARTS_STRATUM: int
SCALE: int
VARIANCE: int
NULL_LOG_LIKELIHOOD: int
LOG_LIKELIHOOD: int
SCORE_STATISTIC: int
NULL_SCORE: int
N_EVENTS: int
N_SUMMARIES: int

def fit(
    X: Matrix,
    order: Indices,
    flags: Array,
    shared: Floats,
    start: Floats,
    n_tested: int,
    efron: bool,
    scores_only: bool,
    summary: Floats,
    coefficients: Floats,
    information: Floats | None = None,
) -> bool: ...
