from enum import IntEnum
from typing import Any

from fastmix._core.typing import Array

class Output(IntEnum):
    LABELS = 0
    POSTERIOR = 1
    LOG_DENSITY = 2

def score_normals(
    X: Any, weights: Any, means: Any, factors: Any, structure: int, tied: bool, output: int
) -> Array | None: ...
