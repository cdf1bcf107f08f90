from fastmix._core.typing import Floats, Indices
from fastmix._kernels.matrix import Matrix

def path_products(
    X: Matrix,
    samples: Indices,
    mean: Floats,
    spread: Floats,
    offsets: Floats,
    thresholds: Floats,
    is_hard: bool,
    products: Floats,
    norms: Floats,
) -> None: ...
def linear_scores(
    X: Matrix, mean: Floats, coefficients: Floats, intercepts: Floats, scores: Floats
) -> bool: ...
def to_probabilities(scores: Floats) -> None: ...
