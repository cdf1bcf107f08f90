from fastmix._core.typing import Array, Floats

N_ROWS: int

def between_classes(
    origin: Floats,
    units: Floats,
    means: Floats,
    sums_of_squares: Floats,
    sizes: Floats,
    welch: bool,
    counts: Array,
    out: Floats,
    flags: Array,
) -> None: ...
