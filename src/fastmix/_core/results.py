"""The base of every frozen result."""

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmix._core.typing import Array

if TYPE_CHECKING:
    import pandas as pd


def frame(
    columns: dict[str, Any], index: Any = None, index_name: str | None = None
) -> "pd.DataFrame":
    """A pandas frame of the columns that are not None."""
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError("Tables need pandas: pip install pandas") from error
    table = pd.DataFrame({name: data for name, data in columns.items() if data is not None})
    if index is not None:
        table.index = pd.Index(index)
    table.index.name = index_name
    return table


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Result:
    """Fields cannot be reassigned, and arrays among them are read-only."""

    def __post_init__(self) -> None:
        state = vars(self)
        for name, value in state.items():
            if type(value) is np.ndarray:
                state[name] = read_only(value)

    def _summary(self) -> str:
        raise NotImplementedError

    def to_frame(self) -> "pd.DataFrame":
        """The result as a pandas table."""
        raise NotImplementedError

    def _repr_html_(self) -> str | None:
        """For notebooks: the summary above the first and last rows of the table."""
        try:
            table = self.to_frame()
        except ImportError:
            return None
        # These classes keep MathJax away from dollar signs in names.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{type(self).__name__}</b>: '
            f"{escape(self._summary())}</p>"
            f"{table.to_html(max_rows=20, max_cols=20, show_dimensions=True)}</div>"
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._summary()}>"


def read_only(array: Array) -> Array:
    """A view, so that an array that belongs to the caller keeps its flag."""
    view = array.view()
    view.setflags(write=False)
    return view
