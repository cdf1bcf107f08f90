"""The cores and memory that this process may use."""

import math
import os
import sys
from functools import cache
from pathlib import Path

from fastmix._core.exceptions import TooLargeError

_CGROUP = Path("/sys/fs/cgroup")
_ALWAYS_FITS = 2**26


def _cgroup_numbers(*names: str) -> list[float]:
    """The positive numbers in whichever of these control files exist. "max" and -1 are infinite."""
    files = (_CGROUP / name for name in names)
    words = [word for file in files if file.exists() for word in file.read_text().split()]
    return [int(word) if word.isdigit() else math.inf for word in words]


@cache
def cpu_quota() -> float:
    quota_and_period = _cgroup_numbers("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return quota_and_period[0] / quota_and_period[1] if quota_and_period else math.inf


def memory_limit() -> float:
    if sys.platform == "win32":  # Windows commits memory, so a large allocation fails at once
        return math.inf
    import resource

    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min(
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        *(cap for cap in caps if cap != resource.RLIM_INFINITY),
        *_cgroup_numbers("memory.max", "memory/memory.limit_in_bytes"),
    )


def require_memory(n_doubles: float, what: str, advice: str) -> None:
    """Refuse, before anything is allocated, a request for more memory than there is."""
    n_bytes = 8 * n_doubles
    if n_bytes > _ALWAYS_FITS and n_bytes > (limit := memory_limit()):
        raise TooLargeError(
            f"{what} would need {n_bytes / 1e9:,.1f} GB, and this process may use "
            f"{limit / 1e9:,.1f} GB. {advice}"
        )
