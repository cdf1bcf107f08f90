"""One counted limit on BLAS threads, which would otherwise fight ours for the cores.

The limit is process-wide, so overlapping limits that each restored their own could leave the
host program at one thread.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

_lock = threading.Lock()
_n_holders = 0
_limit: Any = None


def _after_fork() -> None:
    """The threads that held the limit, or the lock, are not in the child."""
    global _lock, _n_holders
    if _n_holders:
        _limit.restore_original_limits()
    _lock, _n_holders = threading.Lock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@lru_cache(maxsize=1)
def _controller(_has_scipy_blas: bool) -> Any:
    """A controller knows only the libraries that were loaded when it was made."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def serial_blas(wanted: bool = True) -> Iterator[None]:
    global _n_holders, _limit
    if not wanted:
        yield
        return
    with _lock:
        if _n_holders == 0:
            _limit = _controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")
        _n_holders += 1
    try:
        yield
    finally:
        with _lock:
            _n_holders = max(_n_holders - 1, 0)
            if _n_holders == 0:
                _limit.restore_original_limits()
