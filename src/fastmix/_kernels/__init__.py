"""Compiled kernels, loaded for the best instruction level that the CPU has.

Kernels check nothing and decide nothing. Each is built once per level, into a folder of that
name, and is registered here under its plain name so that kernels can cimport one another.
"""

import os
import sys
from importlib import import_module

from fastmix._kernels.cpu import supported_levels

SUPPORTED_LEVELS = supported_levels()
LEVEL = os.environ.get("FASTMIX_ISA") or SUPPORTED_LEVELS[-1]
if LEVEL not in SUPPORTED_LEVELS:
    raise ImportError(
        f"FASTMIX_ISA={LEVEL!r} is not an instruction level of this CPU. "
        f"Unset it, or choose one of {', '.join(SUPPORTED_LEVELS)}."
    )

# A kernel comes after those that it cimports.
_KERNELS = (
    "vector_math", "matrix", "moments", "centroids",
    "arrangements", "subset_sums", "null_statistics", "rank_table", "tally",
    "blocks", "samples", "seeding", "family", "ascent", "gaussian", "factor_tiles", "factor",
    "ranks", "linear_model", "tail_area", "multiplicity", "two_groups",
)  # fmt: skip
for _name in _KERNELS:
    globals()[_name] = sys.modules[f"{__name__}.{_name}"] = import_module(
        f"{__name__}.{LEVEL}.{_name}"
    )
