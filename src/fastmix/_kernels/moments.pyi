from fastmix._core.typing import Floats, Indices
from fastmix._kernels.matrix import Matrix

MISSING: int
INFINITE: int

def group_moments(
    X: Matrix,
    members: Indices,
    bounds: Indices,
    origin: Floats,
    unit: Floats,
    count: Floats | None,
    mean: Floats,
    squares: Floats,
) -> int: ...
