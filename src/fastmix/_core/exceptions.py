"""fastmix's own errors and warnings."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


class NotFittedError(ValueError, AttributeError):
    """An estimator was used before `fit`."""


class ConvergenceWarning(UserWarning):
    """An iterative fit stopped before it converged."""


class CollapseWarning(UserWarning):
    """Every start of a mixture ended with a variance at its floor."""


class DataConversionWarning(UserWarning):
    """An argument had to be reshaped."""


class NonFiniteError(ValueError):
    """X has a value that a method cannot use. One raised for a block is reworded for all of X."""


class ImpossibleModelError(ValueError):
    """The data cannot support a model of this size."""


class TooLargeError(MemoryError, ImpossibleModelError):
    """A request cannot fit in memory."""


@cache
def _joined(ours: type, theirs: type) -> type:
    return type(ours.__name__, (ours, theirs), {"__reduce__": lambda self: (ours, self.args)})


def interoperable(ours: type) -> Any:
    """`ours`, made a subclass of scikit-learn's namesake too if a caller could be catching that."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), ours.__name__, None)
    return ours if theirs is None else _joined(ours, theirs)


class _Thread(threading.local):
    is_quiet = False


_thread = _Thread()


@contextmanager
def quietly() -> Iterator[None]:
    """For inner fits, whose flags the caller reads itself. It affects this thread only."""
    before, _thread.is_quiet = _thread.is_quiet, True
    try:
        yield
    finally:
        _thread.is_quiet = before


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, naming the first caller outside fastmix."""
    if _thread.is_quiet:
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastmix."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, interoperable(category), stacklevel=level)
