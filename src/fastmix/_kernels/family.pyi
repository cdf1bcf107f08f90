from collections.abc import Callable
from enum import IntEnum
from typing import TypeAlias

from fastmix._core.typing import Codes, Floats

Spread: TypeAlias = Callable[[Callable[[int], bool], int], None]

class Assignment(IntEnum):
    POSTERIOR = 0
    LIKELIEST = 1
    NEAREST = 2
    GIVEN = 3

class Family:
    n_components: int
    n_parameters: int
    cost: float
    def assign_by(self, assignment: Assignment, labels: Codes | None = None) -> None: ...
    def update(self, parameters: Floats, updated: Floats | None) -> float: ...
    def is_collapsed(self, parameters: Floats) -> bool: ...
