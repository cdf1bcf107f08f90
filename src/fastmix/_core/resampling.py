"""The one loop over independent tasks: starts, replicates, resamples and grid points."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from fastmix._core.blas import as_one_worker, serial_blas
from fastmix._core.progress import Progress
from fastmix._core.random import task_streams
from fastmix._core.threads import is_nested, map_tasks, thread_count

Outcome = TypeVar("Outcome")

_BRIEF_TASK = 0.03  # seconds
_BUSY = 0.7  # the share of its time that a useful helper computes


class Workers:
    """Our threads or a caller's executor, for tasks that all read `shared`."""

    def __init__(
        self, shared: Any, n_threads: int | None, progress: bool | None, executor: Any = None
    ) -> None:
        self._shared, self.n_threads, self.progress = shared, n_threads, progress
        self._remote = None
        if executor is not None and not is_nested():
            from fastmix._core.executors import Remote

            self._remote = Remote(executor, shared)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._remote is not None:
            self._remote.close()

    @property
    def are_remote(self) -> bool:
        return self._remote is not None

    def run(self, tasks: Sequence[Callable[[Any], Outcome]], description: str) -> list[Outcome]:
        """task(shared) for each task, in order. Inner fits of ours do not warn."""

        caller, all_begun = threading.get_ident(), threading.Event()

        def run_here(number: int) -> Outcome:
            if number == len(tasks) - 1:
                all_begun.set()
            began, used = time.perf_counter(), time.thread_time()
            with as_one_worker():
                outcome = tasks[number](self._shared)
            bar.advance()
            took, used = time.perf_counter() - began, time.thread_time() - used
            # A helper that mostly queued for the GIL only slows the others, so it stands back.
            if threading.get_ident() != caller and took < _BRIEF_TASK and used < _BUSY * took:
                all_begun.wait(10 * took)
            return outcome

        with Progress(self.progress, len(tasks), description) as bar:
            if self._remote is None:
                with serial_blas():
                    return map_tasks(run_here, range(len(tasks)), thread_count(self.n_threads))
            outcomes = {}
            for number, outcome in self._remote.run(tasks):
                outcomes[number] = outcome
                bar.advance()
            return [outcomes[number] for number in range(len(tasks))]


def _numbered(number: int, stream: "np.random.Generator", task: Callable[..., Outcome]) -> Outcome:
    return task(number, stream)


def run_tasks(
    task: "Callable[[int, np.random.Generator], Outcome]",
    n_tasks: int,
    rng: "np.random.Generator",
    n_threads: int | None,
    progress: bool | None,
    description: str,
    executor: Any = None,
) -> list[Outcome]:
    """task(its number, its own stream), in order. For an executor, `task` must pickle."""
    calls = [partial(_numbered, *pair) for pair in enumerate(task_streams(rng, n_tasks))]
    with Workers(task, n_threads, progress, executor) as workers:
        return workers.run(calls, description)
