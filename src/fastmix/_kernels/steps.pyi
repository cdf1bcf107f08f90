from enum import IntEnum
from typing import TypeAlias

from fastmix._core.typing import Floats
from fastmix._kernels.family import Spread
from fastmix._kernels.matrix import Matrix

_Options: TypeAlias = tuple[Floats | None, float, int]
_Arrays: TypeAlias = tuple[Floats, ...]

class Status(IntEnum):
    OK = 0
    BAD_ARGUMENT = 1
    NOT_FINITE = 2
    NOT_POSITIVE = 3

def normals(
    X: Matrix,
    structure: int,
    tied: bool,
    current: _Arrays,
    updated: _Arrays | None,
    posterior: Floats | None,
    options: _Options,
    spread: Spread,
) -> tuple[int, float]: ...
def normals_from_shares(
    X: Matrix,
    structure: int,
    tied: bool,
    shares: Floats,
    updated: _Arrays,
    options: _Options,
    spread: Spread,
) -> int: ...
def analyzers(
    X: Matrix, shared: bool, current: _Arrays, updated: _Arrays, options: _Options, spread: Spread
) -> tuple[int, float]: ...
def centroids(
    X: Matrix,
    centre: Floats,
    scale: Floats,
    offsets: Floats,
    errors: Floats,
    priors: Floats,
    threshold: float,
    scores: Floats,
) -> int: ...
