from fastmix._core.typing import Floats, Indices
from fastmix._kernels.matrix import Matrix

UNIT: int
ESTIMATE: int
TESTED_SQUARES: int
RESIDUAL_SQUARES: int
TOTAL_SQUARES: int
UNSCALED_ERROR: int
TESTED_RANK: int
RESIDUAL_DF: int
N_OUTPUTS: int

def fit_features(
    X: Matrix, members: Indices, bounds: Indices, basis: Floats, n_tested: int, out: Floats
) -> bool: ...
