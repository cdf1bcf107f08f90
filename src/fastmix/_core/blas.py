"""One counted limit on BLAS threads, which would otherwise fight ours for the cores.

The limit is process-wide, so overlapping limits that each restored their own could leave the
host program at one thread.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_n_holders = 0
_limit: Any = None


@cache
def _controller() -> Any:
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
            _limit = _controller().limit(limits=1, user_api="blas")
        _n_holders += 1
    try:
        yield
    finally:
        with _lock:
            _n_holders -= 1
            if _n_holders == 0:
                _limit.restore_original_limits()
