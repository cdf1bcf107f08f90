from fastmix._core.typing import Floats, Indices

def score_candidates(
    residuals: Floats,
    bounds: Indices,
    truth: Indices,
    scores: Floats,
    means: Floats,
    squares: Floats,
    df: Floats,
    slopes: Floats,
    last_residuals: Floats,
    last_means: Floats,
    losses: Floats,
) -> None: ...
