"""The EM driver: runs starts of any family to convergence and picks the best."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastmix._core.progress import Progress
from fastmix._core.threads import checkpoint, for_each
from fastmix._core.typing import Floats
from fastmix._kernels.ascent import Ascent
from fastmix._kernels.family import Family

_COST_PER_CALL = 1e9  # multiply-adds between returns to Python, which sees Ctrl-C


class Stopping(NamedTuple):
    max_iter: int
    least_step: float | None  # of the total log-likelihood; None for Aitken's rule
    accelerate: bool
    least_remaining: float = 1e-3  # Aitken's rule stops with about this much still to gain


@dataclass
class Run:
    parameters: Floats
    trace: Floats  # the log-likelihood at the start, and after each step
    converged: bool
    collapsed: bool

    def merit(self, digits: int = 6) -> tuple[bool, bool, float]:
        """A collapsed run loses to any other, however high its likelihood.

        Runs that differ by rounding alone tie, so that the order of components does not hang on it.
        """
        total = float(self.trace[-1])
        is_finite = math.isfinite(total)
        return is_finite, not self.collapsed, (total * 10**digits + 0.5) // 1 if is_finite else 0.0


def climb(ascent: Ascent, n_steps: int, bar: Progress | None = None) -> list[Floats]:
    """Take up to `n_steps` more steps. Returns the log-likelihood before each, in pieces."""
    steps_per_call = int(min(max(_COST_PER_CALL / ascent.family.cost, 1), 4096))
    pieces = []
    while n_steps > 0 and not ascent.converged:
        piece = np.empty(min(steps_per_call, n_steps))
        taken = ascent.advance(piece)
        pieces.append(piece[:taken])
        n_steps -= taken
        if bar is not None:
            bar.advance(taken)
        if not math.isfinite(ascent.log_likelihood):
            break
        checkpoint()
    return pieces


def run_from(family: Family, start: Floats, stopping: Stopping, bar: Progress | None = None) -> Run:
    """`start` is overwritten with the final parameters."""
    least_remaining = stopping.least_remaining if stopping.least_step is None else 0
    ascent = Ascent(family, start, stopping.accelerate, stopping.least_step or 0, least_remaining)
    pieces = climb(ascent, stopping.max_iter, bar)
    ascent.write(start)
    log_likelihood = family.update(start, None)
    trace = np.concatenate([*pieces, [log_likelihood]])
    return Run(start, trace, ascent.converged, family.is_collapsed(start))


def resume(family: Family, run: Run, stopping: Stopping, bar: Progress | None = None) -> Run:
    """Go on to `stopping.max_iter` steps in all."""
    n_left = stopping.max_iter - (len(run.trace) - 1)
    if run.converged or n_left <= 0:
        return run
    later = run_from(family, run.parameters, stopping._replace(max_iter=n_left), bar)
    later.trace = np.concatenate([run.trace[:-1], later.trace])
    return later


def best_run(starts: Sequence[Callable[[], Run]], n_workers: int) -> Run:
    """The best run; of equals, the first. Only each worker's best so far is kept."""
    if len(starts) == 1:
        return starts[0]()
    leaders: dict[int, tuple[tuple[bool, bool, float], int, Run]] = {}

    def work(task: int, worker: int) -> None:
        run = starts[task]()
        entry = (run.merit(), -task, run)
        leaders[worker] = max(entry, leaders.get(worker, entry), key=lambda entry: entry[:2])

    for_each(work, len(starts), n_workers)
    return max(leaders.values(), key=lambda entry: entry[:2])[2]
