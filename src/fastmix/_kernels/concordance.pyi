from fastmix._core.typing import Array, Floats, Indices

def count_pairs(
    time: Floats, event: Array, risks: Floats, ascending: Indices, counts: Floats
) -> None: ...
