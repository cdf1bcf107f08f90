"""The `df` option of t components."""

from typing import Any, NamedTuple

import numpy as np

from fastmix._core.options import check_choice, check_number
from fastmix._core.typing import Floats
from fastmix._kernels.tails import Freedom, Tails

_ESTIMATED = {"separate": Freedom.SEPARATE, "shared": Freedom.SHARED}
_FIRST_GUESS = 4.0  # low, so that outliers are discounted from the first step
_BOUNDS = (1, 200)


class Degrees(NamedTuple):
    freedom: Freedom
    initial: float
    bold: bool = False

    @classmethod
    def read(cls, df: Any, accelerate: bool) -> "Degrees":
        if isinstance(df, str):
            return cls(_ESTIMATED[check_choice("df", df, _ESTIMATED)], _FIRST_GUESS, accelerate)
        return cls(Freedom.FIXED, check_number("df", df, 0.01, 1e12))

    def tails(self, n_components: int, dimension: int) -> Tails:
        return Tails(n_components, dimension, self.freedom, self.bold)

    def impose(self, inverse_df: Floats, given: Floats | None) -> None:
        if given is None or self.freedom == Freedom.FIXED:
            inverse_df[:] = 1 / self.initial
        elif given.min() <= 0:
            raise ValueError("df_init must be positive.")
        else:
            inverse_df[:] = 1 / (given.mean() if self.freedom == Freedom.SHARED else given)

    def attributes(self, inverse_df: Floats) -> dict[str, Any]:
        if self.freedom == Freedom.FIXED:
            return {"df_": np.full(len(inverse_df), self.initial), "_n_free_df": 0}
        n_free = 1 if self.freedom == Freedom.SHARED else len(inverse_df)
        return {"df_": (1 / inverse_df).clip(*_BOUNDS), "_n_free_df": n_free}
