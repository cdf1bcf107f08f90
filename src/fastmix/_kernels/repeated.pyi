from fastmix._core.typing import Codes, Floats
from fastmix._kernels.family import Family, Spread
from fastmix._kernels.samples import Samples

class RepeatedFamily(Family):
    def __init__(
        self, samples: Samples, n_components: int, n_workers: int, spread: Spread
    ) -> None: ...
    def score(
        self,
        parameters: Floats,
        log_density: Floats | None,
        posterior: Floats | None,
        labels: Codes | None,
    ) -> float: ...
