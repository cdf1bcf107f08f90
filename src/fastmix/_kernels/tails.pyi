from enum import IntEnum

class Freedom(IntEnum):
    FIXED = 0
    SHARED = 1
    SEPARATE = 2

class Tails:
    def __init__(
        self, n_components: int, dimension: float, freedom: Freedom, bold: bool
    ) -> None: ...
