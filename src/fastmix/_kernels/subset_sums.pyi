from fastmix._core.typing import Codes, Floats

class Relabellings:
    size: int
    def __init__(self, codes: Codes, n_classes: int, values: Floats | None = None) -> None: ...
