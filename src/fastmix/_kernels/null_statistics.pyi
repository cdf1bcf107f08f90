from enum import IntEnum

from fastmix._core.typing import Floats, Indices
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.subset_sums import Relabellings

SURFACE_SHAPE: tuple[int, int]
SURFACE_TAIL: tuple[int, int]

class Form(IntEnum):
    SUM = 0
    STUDENT = 1
    SIGNED = 2
    WELCH = 3
    FISHER = 4

def grid(n_samples: int) -> float: ...

class NullStatistics:
    def __init__(
        self,
        X: Matrix,
        batch: Relabellings,
        form: Form,
        class_sizes: Floats,
        s0: float = 0,
        slack: float = 0,
        surface: Floats | None = None,
        df_offset: float = 0,
    ) -> None: ...
    def write(
        self, features: Indices, statistics: Floats, scores: Floats | None = None
    ) -> None: ...
