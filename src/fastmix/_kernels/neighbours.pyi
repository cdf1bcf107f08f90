from fastmix._core.typing import Floats, Indices
from fastmix._kernels.matrix import Matrix

PANEL_WIDTH: int

def pack(reference: Matrix, panels: Floats) -> None: ...
def nearest(
    panels: Floats,
    X: Floats,
    genes: Indices,
    bounds: Indices,
    samples: Indices,
    distances: Floats,
    values: Floats,
) -> None: ...
