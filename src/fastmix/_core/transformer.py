"""The names and the container of what a transformer gives."""

import sys
from typing import Any, Self

import numpy as np

from fastmix._core.estimator import Estimator
from fastmix._core.options import check_choice
from fastmix._core.results import frame
from fastmix._core.table import column_names
from fastmix._core.typing import Array, Data


def like(X: Data, values: Array, names: Array | None, index: Any) -> Any:
    """`values` in the kind of container that X came in."""
    if hasattr(X, "iloc"):
        # Making an index of many names would take longer than most steps.
        is_same = names is not None and np.array_equal(column_names(X), names)
        return sys.modules["pandas"].DataFrame(
            values, index, X.columns if is_same else names, copy=False
        )
    if hasattr(X, "iter_columns") and names is not None:
        return type(X)(values, schema=[str(name) for name in names], orient="row")
    if hasattr(X, "obs_names"):
        obs = X.obs.copy() if X.obs_names.equals(index) else frame({}, np.asarray(index, str))
        is_known = X.var_names.is_unique or np.array_equal(X.var_names, names)  # type: ignore[arg-type]
        return type(X)(values, obs, X.var.reindex(names) if is_known else frame({}, names))
    return values


class Transforms(Estimator):
    """scikit-learn's `set_output` and `get_feature_names_out`."""

    def _names_out(self, names_in: Array) -> Array:
        return names_in

    def _numbered(self, size: int) -> Array:
        return np.array([f"{type(self).__name__.lower()}{j}" for j in range(size)], dtype=object)

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """The names of the columns that `transform` gives."""
        self._require_fit()
        fitted = self.__dict__.get("feature_names_in_")
        if input_features is None:
            numbered = (f"x{j}" for j in range(self.n_features_in_))
            return self._names_out(
                np.fromiter(numbered, object) if fitted is None else fitted.copy()
            )
        names = np.asarray(input_features, dtype=object)
        if fitted is not None and not np.array_equal(names, fitted):
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(names) != self.n_features_in_:
            raise ValueError(
                "input_features should have length equal to the number of features, "
                f"{self.n_features_in_}; got {len(names)}."
            )
        return self._names_out(names)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` give a "pandas" or "polars" frame, or its "default" container."""
        if transform is not None:
            check_choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": transform}  # the name that `clone` copies
        return self

    def _contained(self, X: Data, values: Array, default: Any = None) -> Any:
        """`values` as `set_output` or scikit-learn's setting asks; otherwise `default()`."""
        kind = self.__dict__.get("_sklearn_output_config", {}).get("transform")
        if kind is None and "sklearn" in sys.modules:
            kind = sys.modules["sklearn"].get_config()["transform_output"]
        if kind == "pandas":
            import pandas as pd

            index = X.index if hasattr(X, "iloc") else getattr(X, "obs_names", None)
            return pd.DataFrame(values, index, self.get_feature_names_out(), copy=False)
        if kind == "polars":
            import polars as pl

            names = [str(name) for name in self.get_feature_names_out()]
            return pl.DataFrame(values, schema=names, orient="row")
        return values if default is None else default()
