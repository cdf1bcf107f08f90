from fastmix._core.typing import Codes, Floats
from fastmix._kernels.family import Family, Spread
from fastmix._kernels.samples import Samples
from fastmix._kernels.tails import Tails

class FactorFamily(Family):
    expands: bool
    def __init__(
        self,
        samples: Samples,
        n_components: int,
        n_factors: int,
        shared: bool,
        floors: Floats | None,
        n_workers: int,
        spread: Spread,
        tails: Tails | None = None,
    ) -> None: ...
    @staticmethod
    def layout(head: int, n_features: int) -> tuple[int, int]: ...
    def floored_precisions(self, parameters: Floats, out: Floats) -> None: ...
    def score(
        self,
        parameters: Floats,
        log_density: Floats | None,
        posterior: Floats | None,
        labels: Codes | None,
        factor_scores: Floats | None,
    ) -> float: ...
