"""Names for the types that recur in signatures."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Codes: TypeAlias = NDArray[np.int32]
Mask: TypeAlias = NDArray[np.bool_]

# An array, a nested list, or a pandas or polars object.
Data: TypeAlias = Any
Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"
