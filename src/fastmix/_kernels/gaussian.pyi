from enum import IntEnum

from fastmix._core.typing import Codes, Floats
from fastmix._kernels.family import Family, Spread
from fastmix._kernels.samples import Samples
from fastmix._kernels.tails import Tails

class Structure(IntEnum):
    FULL = 0
    DIAGONAL = 1
    SPHERICAL = 2

class GaussianFamily(Family):
    def __init__(
        self,
        samples: Samples,
        n_components: int,
        structure: Structure,
        tied: bool,
        floors: Floats | None,
        n_workers: int,
        spread: Spread,
        tails: Tails | None = None,
    ) -> None: ...
    def factorisations(self, parameters: Floats, out: Floats) -> None: ...
    def score(
        self,
        weights: Floats,
        means: Floats,
        factors: Floats,
        inverse_df: Floats | None,
        log_density: Floats | None,
        posterior: Floats | None,
        labels: Codes | None,
    ) -> float: ...
