"""One pool of Python threads that drive nogil kernels. The caller is always a worker too."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from typing import Any, TypeVar

from fastmix._core.limits import cpu_quota
from fastmix._core.options import check_integer

Task = TypeVar("Task")
Result = TypeVar("Result")

# Multiply-adds (or their equal in time) that repay waking a thread, which takes about 50 us.
_WORTH_A_THREAD = 3e6
_NOTICEABLE = 1e9  # multiply-adds that would keep Ctrl-C waiting


class _Worker(threading.local):
    failures: list[BaseException] | None = None  # of the parallel job that this thread is in


_worker = _Worker()
_pool: ThreadPoolExecutor


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), "fastmix")


_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)


def usable_cores() -> int:
    """The least of the CPU affinity, the container's quota and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(asked) if asked.isdigit() and int(asked) > 0 else math.inf
    return math.ceil(min(cores or 1, cpu_quota(), limit))


def thread_count(n_threads: int | None, cost: float = math.inf) -> int:
    """How many threads to use for `cost` multiply-adds. Nested work gets one."""
    if n_threads is not None:
        n_threads = check_integer("n_threads", n_threads)
    if cost < 2 * _WORTH_A_THREAD or _worker.failures is not None:
        return 1
    return int(min(n_threads or usable_cores(), cost / _WORTH_A_THREAD))


@contextmanager
def nested() -> Iterator[None]:
    """Keep inner work on this thread, even where the outer job has only the one."""
    before = _worker.failures
    _worker.failures = [] if before is None else before
    try:
        yield
    finally:
        _worker.failures = before


def is_nested() -> bool:
    return _worker.failures is not None


def checkpoint() -> None:
    """Give up a long task if another worker of its job has failed or been interrupted."""
    if _worker.failures:
        raise CancelledError


def interruptibly(cost: float, function: Callable[..., Result], *arguments: Any) -> Result:
    """Make one call that cannot be cut short, such as LAPACK's, while listening for Ctrl-C.

    An interrupted call finishes in the background, so it may write only to private arrays.
    """
    if cost < _NOTICEABLE or threading.current_thread() is not threading.main_thread():
        return function(*arguments)
    return _pool.submit(function, *arguments).result()


def spread(work: Callable[[int], bool], n_workers: int) -> None:
    """Each worker calls work(its number) until that returns False. Worker 0 may do it all."""
    if n_workers <= 1 or _worker.failures is not None:
        while work(0):
            checkpoint()
        return
    failures: list[BaseException] = []

    def drain(worker: int) -> None:
        _worker.failures = failures
        try:
            while not failures and work(worker):
                pass
        except BaseException as error:
            failures.append(error)
        finally:
            _worker.failures = None

    helpers = [_pool.submit(drain, worker) for worker in range(1, n_workers)]
    drain(0)
    for helper in helpers:
        # Helpers write to the caller's arrays, so even Ctrl-C waits for them to let go.
        while not helper.cancel() and not helper.done():
            try:
                helper.result()
            except KeyboardInterrupt as error:
                failures.append(error)
    if failures:
        raise failures[0]


def for_each(work: Callable[[int, int], None], n_tasks: int, n_workers: int) -> None:
    """Call work(task, worker) once for each task."""
    tickets = count()

    def take(worker: int) -> bool:
        task = next(tickets)
        if task < n_tasks:
            work(task, worker)
        return task + 1 < n_tasks

    spread(take, min(n_workers, n_tasks))


def map_tasks(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_workers: int
) -> list[Result]:
    """function(task) for each task, in the order of the tasks."""
    if len(tasks) == 1:
        return [function(tasks[0])]
    results: list[Any] = [None] * len(tasks)

    def work(task: int, _worker_number: int) -> None:
        results[task] = function(tasks[task])

    for_each(work, len(tasks), n_workers)
    return results


def cut(size: int, longest: int, n_workers: int = 1, multiple: int = 32) -> list[slice]:
    """Near-equal slices of 0 .. size, as many for one worker as for another."""
    n_parts = n_workers * math.ceil(size / (max(longest, multiple) * n_workers))
    step = multiple * math.ceil(size / (n_parts * multiple))
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]
