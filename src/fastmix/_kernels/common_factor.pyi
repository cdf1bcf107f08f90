from fastmix._core.typing import Floats
from fastmix._kernels.factor import FactorFamily
from fastmix._kernels.family import Spread
from fastmix._kernels.samples import Samples
from fastmix._kernels.tails import Tails

class CommonFactorFamily(FactorFamily):
    refits: bool
    def __init__(
        self,
        samples: Samples,
        n_components: int,
        n_factors: int,
        floors: Floats,
        n_workers: int,
        spread: Spread,
        tails: Tails | None = None,
    ) -> None: ...
