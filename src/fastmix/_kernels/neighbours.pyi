from fastmix._core.typing import Array, Floats, Indices

PANEL_WIDTH: int
TARGET_BLOCK: int

def pack(genes: Floats, middle: Floats, panels: Array) -> None: ...
def nearest(
    genes: Floats,
    panels: Array,
    hole_bounds: Indices,
    holes: Indices,
    has_value: Array,
    columns: Indices,
    gap_bounds: Indices,
    samples: Indices,
    distances: Floats,
    chosen: Indices,
    reaches: Array,
    locks: Indices,
    lag: int,
    first: int,
) -> None: ...
