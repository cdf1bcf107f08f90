"""Estimators as JSON and plain arrays. Only the types listed here can be written or made.

A node is a JSON scalar, or [tag, ...]. The names of classes and of their attributes are part of
the format: to change one, raise the format's version and migrate the older files.
"""

import dataclasses
import inspect
import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from fastmix._core.estimator import Estimator
from fastmix._core.typing import Array

_HOMES = {
    "classify": "FisherDiscriminant SVMRFE ShrunkenCentroids ShrunkenCentroidsCV "
    "SupportVectorClassifier WeightedVote",
    "cluster": "EmmixGene GeneGroups GeneScreen KMeans",
    "mixture": "FactorMixture GaussianMixture RepeatedMixture StudentMixture",
    "preprocess": "BatchAdjuster GeneFilter GeneralizedLog KNNImputer "
    "QuantileNormalizer Standardizer",
    "survival": "PLSCox SupervisedPCA",
    "_core.linear_rule": "LinearRule",
    "classify._gram": "Kernel",
    "classify._vote": "Voters",
    "cluster._emmix": "Reduction",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
_SEQUENCES = {"list": list, "tuple": tuple}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def _our_class(name: str) -> Any:
    return getattr(import_module(f"fastmix.{_HOME_OF[name]}"), name)


def _splitter_class(name: str) -> Any:
    kind = getattr(import_module("sklearn.model_selection"), name, None)
    return kind if isinstance(kind, type) and hasattr(kind, "get_n_splits") else None


class Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._names: dict[int, tuple[str, Array]] = {}  # by identity, so that none is stored twice

    def _each(self, values: Any, where: str) -> list[Any]:
        return [self.write(value, where) for value in values]

    def _named(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.write(value, name) for name, value in values.items()}

    def _array(self, array: Array, where: str) -> list[Any]:
        if array.dtype.kind in "OT":
            return ["objects", array.shape, self._each(array.flat, where)]
        name = self._names.setdefault(id(array), (f"array{len(self._names)}", array))[0]
        self.arrays[name] = np.asarray(array)
        return ["array", name]

    def _ours(self, value: Any) -> list[Any]:
        if isinstance(value, Estimator):
            state = value.__getstate__()
        elif dataclasses.is_dataclass(value):
            state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        else:
            state = value._asdict()
        return ["fastmix", type(value).__name__, self._named(state)]

    def write(self, value: Any, where: str) -> Any:
        kind, library = type(value), type(value).__module__.partition(".")[0]
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else ["float", repr(value)]
        if isinstance(value, np.generic):
            return ["scalar", self._array(np.asarray(value), where)]
        if isinstance(value, np.ndarray):
            return self._array(value, where)
        if kind in _SEQUENCES.values():
            return [kind.__name__, self._each(value, where)]
        if kind is bytes:
            return ["bytes", value.hex()]
        if kind is range:
            return ["range", value.start, value.stop, value.step]
        if isinstance(value, dict):
            return ["dict", self._each(value, where), self._each(value.values(), where)]
        if kind is np.random.Generator:
            return ["Generator", self.write(value.bit_generator.state, where)]
        if kind is np.random.RandomState:
            return ["RandomState", self.write(value.get_state(legacy=False), where)]
        if kind.__name__ in _HOME_OF and kind is _our_class(kind.__name__):
            return self._ours(value)
        if library == "sklearn" and kind is _splitter_class(kind.__name__):
            known = {**vars(value), **getattr(value, "cvargs", {})}
            arguments = {name: known[name] for name in inspect.signature(kind).parameters}
            return ["splitter", kind.__name__, self._named(arguments)]
        if library == "pandas" and kind.__name__ in ("Series", "Categorical"):
            order = getattr(value.dtype, "categories", None)
            parts = (value, getattr(value, "index", None), order)
            return [
                "Series",
                *self._each((None if p is None else np.asarray(p) for p in parts), where),
            ]
        if library == "pandas" and kind.__name__ == "Timestamp":
            return ["Timestamp", value.isoformat()]
        if library == "pandas" and kind.__name__ == "Interval":
            return ["Interval", *self._each((value.left, value.right, value.closed), where)]
        if library in ("pandas", "polars") and hasattr(value, "to_numpy"):
            return self._array(value.to_numpy(), where)
        advice = (
            "Only fastmix's own classes can be; pickle a subclass."
            if where == "model"
            else "Replace it with plain numbers, text or arrays, or with None, and save again."
        )
        raise TypeError(f"{where} holds a {kind.__name__}, which cannot be saved. {advice}")


class Reader:
    def __init__(self, array: Callable[[str], Array]) -> None:
        self._array = array

    def _named(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self.read(node) for name, node in nodes.items()}

    def _bits(self, node: Any) -> tuple[Any, Any]:
        state = self.read(node)
        return getattr(
            np.random, _BIT_GENERATORS[_BIT_GENERATORS.index(state["bit_generator"])]
        )(), state

    def read(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case ["float", text]:
                return float(text)
            case ["array", name]:
                return self._array(name)
            case ["scalar", array]:
                return self.read(array)[()]
            case ["objects", shape, items]:
                return np.fromiter(map(self.read, items), object, len(items)).reshape(shape)
            case ["list" | "tuple" as tag, items]:
                return _SEQUENCES[tag](map(self.read, items))
            case ["bytes", text]:
                return bytes.fromhex(text)
            case ["range", *limits]:
                return range(*limits)
            case ["dict", keys, values]:
                return dict(zip(map(self.read, keys), map(self.read, values), strict=True))
            case ["Generator", saved]:
                bits, state = self._bits(saved)
                bits.state = state
                return np.random.Generator(bits)
            case ["RandomState", saved]:
                bits, state = self._bits(saved)
                generator = np.random.RandomState(bits)
                generator.set_state(state)
                return generator
            case ["splitter", name, arguments]:
                return _splitter_class(name)(**self._named(arguments))
            case ["Timestamp" | "Interval" as tag, *arguments]:
                return getattr(import_module("pandas"), tag)(*map(self.read, arguments))
            case ["Series", values, index, order]:
                import pandas as pd

                dtype = None if order is None else pd.CategoricalDtype(self.read(order))
                return pd.Series(self.read(values), self.read(index), dtype)
            case ["fastmix", name, state]:
                kind = _our_class(name)
                if not issubclass(kind, Estimator):
                    return kind(**self._named(state))
                model = kind()  # so that options added since then have their defaults
                vars(model).update(self._named(state))
                return model
        raise ValueError(f"unknown entry {node!r:.60}")
