from fastmix._core.typing import Floats
from fastmix._kernels.family import Family, Spread
from fastmix._kernels.samples import Samples

class TwoGroupsFamily(Family):
    def __init__(
        self,
        samples: Samples,
        bounds: Floats,
        is_beta: bool,
        shares_variance: bool,
        n_workers: int,
        spread: Spread,
    ) -> None: ...
    def posterior_of(self, parameters: Floats, posterior: Floats) -> None: ...
