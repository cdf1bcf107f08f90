from fastmix._core.typing import Array

class Matrix:
    n_samples: int
    n_features: int
    def __init__(self, array: Array) -> None: ...
