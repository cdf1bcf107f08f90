from fastmix._core.typing import Floats

class RankTable:
    size: int
    def __init__(self, thresholds: Floats, scale: float) -> None: ...
