from fastmix._core.typing import Floats
from fastmix._kernels.matrix import Matrix

def copy_with_range(X: Matrix, out: Floats) -> tuple[float, float]: ...
