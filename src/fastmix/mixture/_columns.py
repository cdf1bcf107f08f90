"""A one-dimensional mixture for each feature."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmix._core.exceptions import ConvergenceWarning, warn
from fastmix._core.finite import non_finite_error, require_squarable
from fastmix._core.options import check_choice, check_integer
from fastmix._core.per_feature import Effort, by_features
from fastmix._core.random import as_generator
from fastmix._core.results import Result, frame
from fastmix._core.table import Table, as_table, in_fitted_order
from fastmix._core.typing import Array, Data, Floats, Indices, Mask, Seed
from fastmix._kernels.columns import Outcome
from fastmix.mixture._column_em import (
    FIELDS,
    STATUS,
    ColumnModel,
    column_model,
    fit_block,
    likeliest,
)

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_VALUES = 2**17  # features x samples x starts


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ColumnFits(Result):
    """A mixture for each feature, with components in order of their means.

    Attributes
    ----------
    weights, means, variances, sizes : (n_features, n_components) arrays
        For t components `variances` are squared scales. `sizes` counts samples by posterior.
    df : (n_features, n_components) array or None
    log_likelihood, bic, converged, collapsed : (n_features,) arrays
    status : (n_features,) array of str
        "ok", "collapsed", "constant" or "too few values". The last two have NaN parameters.
    """

    weights: Floats
    means: Floats
    variances: Floats
    df: Floats | None
    sizes: Indices
    log_likelihood: Floats
    bic: Floats
    converged: Mask
    collapsed: Mask
    status: Array
    feature_names: Array | None

    def predict(self, X: Data) -> Indices:
        """The likeliest component of each value of X; -1 for NaN or an unfitted feature."""
        table = in_fitted_order(X, self.feature_names, len(self.status), "fit_columns")
        if np.isinf(table.values).any():
            raise non_finite_error(table, allow_missing=True)
        return likeliest(table.values.T, self.weights, self.means, self.variances, self.df).T

    def to_frame(self) -> "pd.DataFrame":
        parts = {
            "weight": self.weights,
            "mean": self.means,
            "variance": self.variances,
            "df": self.df,
            "size": self.sizes,
        }
        columns = {
            f"{name}_{k}": values[:, k]
            for k in range(self.weights.shape[1])
            for name, values in parts.items()
            if values is not None
        }
        columns |= {"log_likelihood": self.log_likelihood, "bic": self.bic, "status": self.status}
        return frame(columns, self.feature_names, "feature")

    def _summary(self) -> str:
        (p, g), n_fitted = self.weights.shape, np.sum(self.status == "ok")
        return f"{g} components; {n_fitted:,} of {p:,} features fitted"


def fit_table(
    table: Table,
    model: ColumnModel,
    n_threads: int | None,
    progress: bool | None,
    only: Mask | None = None,
) -> ColumnFits:
    g, n_values = model.n_components, len(table.values) * len(model.cuts)
    effort = Effort(2e3 * n_values * g, _BLOCK_VALUES // n_values, 1)
    arrays = by_features(table, partial(fit_block, model), effort, n_threads, progress, only)
    fields: dict[str, Any] = {name: array.T for name, array in zip(FIELDS, arrays, strict=True)}
    outcome, n_present = fields.pop("outcome"), fields.pop("n_present")
    n_free = 2 * g - 1 + (1 if model.tied else g)
    if model.degrees is None:
        fields["df"] = None
    else:
        n_free += model.degrees.attributes(np.ones(g))["_n_free_df"]
    if n_unconverged := np.sum(outcome == Outcome.UNCONVERGED):
        warn(
            f"EM stopped short for {n_unconverged} feature(s), whose likelihood may be too low.",
            ConvergenceWarning,
        )
    return ColumnFits(
        **fields,
        bic=-2 * fields["log_likelihood"] + n_free * np.log(np.maximum(n_present, 1)),
        converged=outcome == Outcome.CONVERGED,
        collapsed=outcome == Outcome.COLLAPSED,
        status=STATUS[outcome],
        feature_names=table.feature_names,
    )


def fit_columns(
    X: Data,
    n_components: int = 2,
    *,
    df: str | float | None = None,
    variance: str = "separate",
    n_init: int = 8,
    rng: Seed = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> ColumnFits:
    """Fit a normal or t mixture to each feature, many features at a time. NaN is missing.

    Parameters
    ----------
    X : (n_samples, n_features) array or frame
    n_components : int
    df : None, "separate", "shared" or float
        None gives normal components, and the rest t components as in `StudentMixture`.
    variance : {"separate", "tied"}
    n_init : int
        The starts, which split the sorted values evenly, at the widest gaps, and at random.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 3)) + 9 * (np.arange(40) < 10)[:, None]
    >>> fit_columns(X, 2, rng=0).sizes.tolist()
    [[30, 10], [30, 10], [30, 10]]
    """
    table, g = as_table(X, in_blocks=True), check_integer("n_components", n_components)
    if len(table.values) < 2 * g:
        raise ValueError(
            f"n_components={g} needs at least {2 * g} samples; X has {len(table.values)}."
        )
    tied = check_choice("variance", variance, ("separate", "tied")) == "tied"
    model = column_model(g, df, tied, check_integer("n_init", n_init), as_generator(rng))
    fits = fit_table(table, model, n_threads, progress)
    require_squarable(np.sqrt(fits.variances[fits.status == "ok"] + 1e-300))
    return fits
