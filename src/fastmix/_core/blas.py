"""Limits on BLAS threads, which would otherwise fight ours for the cores.

MKL and BLAS on OpenMP have a limit for each thread. The others have one for the process, where
overlapping limits that each restored their own could leave the host program at one thread. So that
one is counted: the first to come sets it, and the last to leave restores it.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from fastmix._core.exceptions import quietly
from fastmix._core.threads import nested

_lock = threading.Lock()
_n_holders = 0
_limit: Any = None


@lru_cache(maxsize=1)
def _libraries(_has_scipy_blas: bool) -> tuple[Any, Any]:
    """Those with a limit for the process, and for each thread. Only loaded ones are found."""
    from threadpoolctl import ThreadpoolController

    blas = ThreadpoolController().select(user_api="blas")
    shared: list[str] = []
    own: list[str] = []
    for library in blas.info():
        is_own = library["internal_api"] == "mkl" or library.get("threading_layer") == "openmp"
        (own if is_own else shared).append(library["filepath"])
    return blas.select(filepath=shared), blas.select(filepath=own)


def _hand_over() -> None:
    """threadpoolctl ignores all but the thread that last set a limit, until that one lets go."""
    from threadpoolctl import OpenBLASController

    OpenBLASController.clear_controlling_thread()


def _restore() -> None:
    _limit.restore_original_limits()
    _hand_over()


def _after_fork() -> None:
    """The threads that held the limit, or the lock, are not in the child."""
    global _lock, _n_holders
    if _n_holders:
        _restore()
    _lock, _n_holders = threading.Lock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def serial_blas(wanted: bool = True) -> Iterator[None]:
    global _n_holders, _limit
    if not wanted:
        yield
        return
    with _lock:
        shared, own = _libraries("scipy.linalg" in sys.modules)
        if _n_holders == 0:
            _limit = shared.limit(limits=1)
            _hand_over()
        _n_holders += 1
    try:
        with own.limit(limits=1):
            yield
    finally:
        with _lock:
            _n_holders = max(_n_holders - 1, 0)
            if _n_holders == 0:
                _restore()


@contextmanager
def as_one_worker() -> Iterator[None]:
    """Keep a task, and its BLAS, to one core, since the other workers have the rest."""
    with quietly(), nested(), serial_blas():
        yield
