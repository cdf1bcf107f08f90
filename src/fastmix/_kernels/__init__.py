"""Compiled kernels, loaded for the best instruction level that the CPU has.

Kernels check nothing and decide nothing. Each is built once per level, into a folder of that
name, and is registered here under its plain name so that kernels can cimport one another.
"""

import os
import sys
from importlib import import_module
from pathlib import Path

from fastmix._kernels.cpu import supported_levels

SUPPORTED_LEVELS = supported_levels()
LEVEL = os.environ.get("FASTMIX_ISA") or SUPPORTED_LEVELS[-1]
if LEVEL not in SUPPORTED_LEVELS:
    raise ImportError(
        f"FASTMIX_ISA={LEVEL!r} is not an instruction level of this CPU. "
        f"Unset it, or choose one of {', '.join(SUPPORTED_LEVELS)}."
    )

# In the list, a kernel comes after those that it cimports.
for _name in Path(__file__).with_name("kernels.txt").read_text().split():
    globals()[_name] = sys.modules[f"{__name__}.{_name}"] = import_module(
        f"{__name__}.{LEVEL}.{_name}"
    )
