from fastmix._core.typing import Floats
from fastmix._kernels.samples import Samples

def add_centre(
    samples: Samples,
    nearest: Floats,
    draws: Floats,
    is_first: bool,
    by_distance: bool,
    centre: Floats,
) -> float: ...
