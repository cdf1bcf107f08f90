from collections.abc import Callable

from fastmix._core.typing import Floats
from fastmix._kernels.matrix import Matrix

class Samples:
    n_samples: int
    n_features: int
    total_weight: float
    elsewhere: Callable[..., Floats] | None
    is_part: bool
    def __init__(
        self,
        X: Matrix,
        centre: Floats | None = None,
        multiplier: Floats | None = None,
        weights: Floats | None = None,
    ) -> None: ...
