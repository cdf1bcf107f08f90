"""Reading and ordering a list of p-values."""

from typing import NamedTuple, NoReturn

import numpy as np

from fastmix._core.table import as_floats
from fastmix._core.typing import Array, Data, Floats, Indices
from fastmix._kernels.multiplicity import pack_keys, step_up, unpack_keys


def as_scores(values: Data, name: str) -> tuple[Floats, Array | None]:
    """One number for each test, and the tests' names if `values` is a pandas series."""
    scores = as_floats(values, name)
    if scores.ndim != 1:
        raise ValueError(f"{name} must be 1-D, one value for each test; got shape {scores.shape}.")
    return scores, values.index.to_numpy() if hasattr(values, "iloc") else None


def refuse_outside(p: Floats) -> NoReturn:
    at = int(((p < 0) | (p > 1)).argmax())
    raise ValueError(f"p must lie from 0 to 1, or be NaN for no test; p[{at}] is {p[at]}.")


class Ordered(NamedTuple):
    """The p-values that are not NaN, in ascending order."""

    ascending: Floats
    order: Indices
    size: int  # with the NaN

    @classmethod
    def of(cls, p: Floats) -> "Ordered":
        keys = np.empty(len(p), np.uint64)
        n_tests = pack_keys(p, keys)
        if n_tests < 0:
            refuse_outside(p)
        keys, ascending = keys[:n_tests], np.empty(n_tests)
        keys.sort()
        if not unpack_keys(p, keys, ascending):
            again = ascending.argsort()
            keys, ascending = keys[again], ascending[again]
        return cls(ascending, keys.view(np.intp), len(p))

    def blank(self) -> Floats:
        """An array to be filled at `order`, and NaN elsewhere."""
        return np.empty(self.size) if len(self.order) == self.size else np.full(self.size, np.nan)

    def stepped_up(self, factor: float = 1.0) -> Floats:
        """Benjamini and Hochberg's adjusted p-values times `factor`, at most 1."""
        adjusted = self.blank()
        step_up(self.ascending, self.order, factor * len(self.order), adjusted)
        return adjusted


def shows_any_signal(p: Floats, level: float) -> bool:
    """Simes's test of the complete null.

    Correlated noise can look like a small pi0, so a method that estimates pi0 passes this first.
    """
    ascending = Ordered.of(p).ascending
    return bool((ascending * len(ascending) <= level * np.arange(1, len(ascending) + 1)).any())
