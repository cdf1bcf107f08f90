from fastmix._core.typing import Floats
from fastmix._kernels.matrix import Matrix

def midranks(X: Matrix, out: Floats) -> None: ...
