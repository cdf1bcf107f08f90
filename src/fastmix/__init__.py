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
        steps,
        survival,
        validation,
    )
    from fastmix._config import __version__, show_config
    from fastmix._core.store import transposed
    from fastmix._saving import load, save

_SUBMODULES = (
    "classify",
    "cluster",
    "datasets",
    "differential",
    "fdr",
    "mixture",
    "plot",
    "preprocess",
    "steps",
    "survival",
    "validation",
)
_DEFINED_IN = {
    "__version__": "_config",
    "show_config": "_config",
    "save": "_saving",
    "load": "_saving",
    "transposed": "_core.store",
}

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
    "load",
    "mixture",
    "plot",
    "preprocess",
    "save",
    "show_config",
    "steps",
    "survival",
    "transposed",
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
