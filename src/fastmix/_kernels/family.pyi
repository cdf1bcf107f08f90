from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeAlias

from fastmix._core.typing import Floats

Spread: TypeAlias = Callable[[Callable[[int], bool], int], None]

class Assignment(IntEnum):
    POSTERIOR = 0
    LIKELIEST = 1
    NEAREST = 2
    GIVEN = 3
    SHARES = 4

class Family:
    n_components: int
    n_parameters: int
    cost: float
    assignment: int
    arguments: tuple[Any, ...]
    held_labels: Any
    def assign_by(self, assignment: Assignment, labels: Any = None) -> None: ...
    def contribute(self, parameters: Floats, updates: bool, earlier: list[Floats]) -> Floats: ...
    def settings(self) -> dict[str, Any]: ...
    def update(self, parameters: Floats, updated: Floats | None) -> float: ...
    def is_collapsed(self, parameters: Floats) -> bool: ...
