"""Checks on scalar options."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from fastmix._core.typing import Seed

_INTEGERS = (int, np.integer)
_NUMBERS = (int, float, np.integer, np.floating)


def is_integer(value: Any) -> bool:
    return isinstance(value, _INTEGERS) and not isinstance(value, bool)


def check_integer(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if not (is_integer(value) and least <= value <= most):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be an integer {span}; got {value!r}.")
    return int(value)


def check_number(name: str, value: Any, least: float = 0.0, most: float = math.inf) -> float:
    is_number = isinstance(value, _NUMBERS) and not isinstance(value, bool)
    if not (is_number and least <= value <= most and math.isfinite(value)):
        span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise ValueError(f"{name} must be a finite number {span}; got {value!r}.")
    return float(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def check_seed(name: str, seed: Seed) -> None:
    if not (
        seed is None
        or (is_integer(seed) and seed >= 0)  # type: ignore[operator]
        or isinstance(seed, (np.random.Generator, np.random.RandomState))
    ):
        raise ValueError(
            f"{name} must be None, a non-negative integer, a Generator or a RandomState; "
            f"got {seed!r}."
        )
