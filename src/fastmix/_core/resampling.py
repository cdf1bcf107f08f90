"""The one loop over independent tasks: replicates, resamples and grid points."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastmix._core.blas import serial_blas
from fastmix._core.exceptions import quietly
from fastmix._core.progress import Progress
from fastmix._core.random import task_streams
from fastmix._core.threads import map_tasks, nested, thread_count

Outcome = TypeVar("Outcome")


def run_tasks(
    task: "Callable[[int, np.random.Generator], Outcome]",
    n_tasks: int,
    rng: "np.random.Generator",
    n_threads: int | None,
    progress: bool | None,
    description: str,
) -> list[Outcome]:
    """task(its number, its own stream), in order. Inner fits of ours do not warn."""
    streams, n_workers = task_streams(rng, n_tasks), thread_count(n_threads)

    def run(number: int) -> Outcome:
        with quietly(), nested():
            outcome = task(number, streams[number])
        bar.advance()
        return outcome

    with Progress(progress, n_tasks, description) as bar, serial_blas():
        return map_tasks(run, range(n_tasks), n_workers)
