"""Testing, clustering and classification for data with far more features than samples."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastmix._core.exceptions import CollapseWarning, ConvergenceWarning, NotFittedError

if TYPE_CHECKING:
    from fastmix import (
        classify,
        cluster,
        datasets,
        differential,
        fdr,
        mixture,
        plot,
        preprocess,
        survival,
        validation,
    )
    from fastmix._config import __version__, show_config

_SUBMODULES = (
    "classify",
    "cluster",
    "datasets",
    "differential",
    "fdr",
    "mixture",
    "plot",
    "preprocess",
    "survival",
    "validation",
)
_DEFINED_IN = {"__version__": "_config", "show_config": "_config"}

__all__ = [
    "CollapseWarning",
    "ConvergenceWarning",
    "NotFittedError",
    "__version__",
    "classify",
    "cluster",
    "datasets",
    "differential",
    "fdr",
    "mixture",
    "plot",
    "preprocess",
    "show_config",
    "survival",
    "validation",
]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"fastmix.{name}")
    if name in _DEFINED_IN:
        return getattr(import_module(f"fastmix.{_DEFINED_IN[name]}"), name)
    raise AttributeError(f"module 'fastmix' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
