from fastmix._core.typing import Floats
from fastmix._kernels.family import Family

class Ascent:
    family: Family
    n_steps: int
    converged: bool
    log_likelihood: float
    def __init__(
        self,
        family: Family,
        start: Floats,
        accelerate: bool,
        least_step: float,
        least_remaining: float,
    ) -> None: ...
    def advance(self, trace: Floats) -> int: ...
    def write(self, parameters: Floats) -> None: ...
