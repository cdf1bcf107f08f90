"""One study's data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastmix._core.results import Result, frame
from fastmix._core.typing import Array, Floats, Indices, Mask

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Study(Result):
    """A study. A field that it lacks is None.

    Attributes
    ----------
    X : (n_samples, n_features) array
    y : (n_samples,) array
        Class labels.
    feature_names, sample_names, feature_descriptions : arrays of str
    time, event : (n_samples,) arrays
    train, test : arrays of rows
    clinical : pandas frame
    is_log : bool
        Whether X is already on a log scale.
    changed : (n_features,) bool array
        In a simulation, the genes that differ between classes.
    subtype : (n_samples,) array
        In a simulation, the true cluster of each sample.
    prognostic : (n_features,) bool array
        In a simulation, the genes that follow the hazard.
    """

    name: str
    source: str
    X: Floats
    feature_names: Array
    sample_names: Array
    is_log: bool = True
    y: Array | None = None
    feature_descriptions: Array | None = None
    time: Floats | None = None
    event: Mask | None = None
    train: Indices | None = None
    test: Indices | None = None
    clinical: "pd.DataFrame | None" = None
    changed: Mask | None = None
    subtype: Indices | None = None
    prognostic: Mask | None = None

    def to_frame(self) -> "pd.DataFrame":
        """X with its sample and feature names."""
        table = frame({}, self.sample_names)
        return type(table)(np.array(self.X), index=table.index, columns=self.feature_names)

    def _summary(self) -> str:
        return f"{self.name}, {len(self.X):,} samples x {self.X.shape[1]:,} features; {self.source}"


def numbered(prefix: str, size: int) -> Array:
    return np.strings.add(prefix, np.arange(size).astype(f"U{len(str(size))}"))
