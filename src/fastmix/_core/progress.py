"""A progress bar that costs nothing until a call has proved slow."""

import sys
import threading
from collections.abc import Iterator
from time import monotonic
from typing import Any, Self

from fastmix._core.options import check_flag
from fastmix._core.threads import checkpoint, is_nested

_PATIENCE = 2.0  # seconds


class Progress:
    """`show=None` waits, and then draws only on a terminal or in a notebook. Thread-safe.

    Without a `total` it only counts.
    """

    def __init__(self, show: bool | None, total: float | None, description: str) -> None:
        self.show = show if show is None else check_flag("progress", show)
        if is_nested():
            self.show = False
        self._total, self._description = total, description
        self._due = monotonic() + (0 if show else _PATIENCE)
        self._done = 0.0
        self._bar: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: float = 1) -> None:
        with self._lock:
            self._done += amount
            if self._bar is None and self.show is not False and monotonic() >= self._due:
                self._open()
            if self._bar is not None:
                self._bar.update(min(self._done, self._total or self._done) - self._bar.n)

    def _open(self) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.show = bool(self.show or watched)
        if self.show:
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._description,
                total=self._total,
                initial=self._done,
                leave=False,
                bar_format="{l_bar}{bar}| {remaining} left"
                if self._total
                else "{desc}: {n:.0f} [{elapsed}]",
            )


def counted(steps: range, show: bool | None, description: str) -> Iterator[int]:
    """`steps`, under a bar."""
    with Progress(show, len(steps), description) as bar:
        for step in steps:
            yield step
            bar.advance()
            checkpoint()
