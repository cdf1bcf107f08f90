"""Joining studies, and removing the differences between batches."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastmix._core.finite import require_squarable
from fastmix._core.moments import Groups
from fastmix._core.options import is_integer
from fastmix._core.per_sample import as_labels
from fastmix._core.table import Table, as_table, some_of
from fastmix._core.typing import Array, Data, Floats
from fastmix.preprocess._base import Transformer, by_rows, feature_moments

if TYPE_CHECKING:
    import pandas as pd

_MOST_STEPS = 1000


def _shrink(counts: Floats, shifts: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """One batch's posterior shifts and variances, under normal and inverse gamma priors."""
    mean_shift, spread = shifts.mean(), shifts.var(ddof=1)
    if counts.max() == 1:  # a lone sample says nothing about variance
        return (spread * shifts + mean_shift) / (spread + 1), np.ones(len(shifts))
    shape = 2 + variances.mean() ** 2 / max(variances.var(ddof=1), 1e-100)
    rate, squares = variances.mean() * (shape - 1), (counts - 1) * variances
    posterior = variances
    for _ in range(_MOST_STEPS):
        shrunk = (spread * counts * shifts + posterior * mean_shift) / (spread * counts + posterior)
        last = posterior
        posterior = ((squares + counts * (shifts - shrunk) ** 2) / 2 + rate) / (
            counts / 2 + shape - 1
        )
        if np.abs(posterior / last - 1).max() < 1e-9:
            break
    return shrunk, posterior


class BatchAdjuster(Transformer):
    """ComBat (Johnson, Li and Rabinovic 2007): removes each batch's shift and scale, gene by gene.

    It never sees the outcome, so it also removes real differences that are confounded with batch.
    To test genes, leave the data as they are and give the batch to `moderated_t` as a covariate.
    A gene that is constant or absent within a batch is left as it is.

    Parameters
    ----------
    batch_column : column name or position, or None
        The column of X, or of an AnnData's `obs`, that holds the batch; it is not in the output.
        With None, pass `batch` to `fit` and `transform`.

    Attributes
    ----------
    batches_ : (n_batches,) array
    shift_, scale_ : (n_batches, n_features) arrays
        The result is ``(X - shift_) / scale_ + mean_``.
    mean_ : (n_features,) array
    """

    batches_: Array
    shift_: Floats
    scale_: Floats
    mean_: Floats

    def __init__(self, batch_column: Any = None, *, n_threads: int | None = None) -> None:
        self.batch_column = batch_column
        self.n_threads = n_threads

    def _split(self, X: Data, batch: Data) -> tuple[Data, Data]:
        column = self.batch_column
        if (column is None) == (batch is None):
            raise ValueError("Give the batches in exactly one way: batch_column, or batch=.")
        if column is None:
            return X, batch
        if hasattr(X, "obs_names"):
            return X, column
        if not hasattr(X, "columns"):
            is_text = isinstance(X, (np.ndarray, list)) and np.asarray(X).dtype.kind in "OU"
            X = np.asarray(X, dtype=object) if is_text and np.ndim(X) == 2 else as_table(X).values
        names = list(X.columns) if hasattr(X, "columns") else []
        if column in names:
            return X.drop(columns=column) if hasattr(X, "iloc") else X.drop(column), X[column]
        width = len(names) or np.shape(X)[-1]
        if not (is_integer(column) and -width <= column < width):
            raise ValueError(f"X has no column {column!r}, which batch_column names.")
        if names:
            return type(self)(names[column])._split(X, None)
        return np.delete(X, column, axis=1), np.asarray(X)[:, column]

    def fit(self, X: Data, y: Data = None, batch: Data = None) -> Self:
        """Learn each batch's effects; `y` is ignored."""
        genes, batch = self._split(X, batch)
        table = as_table(genes)
        batches, codes = as_labels(batch, "batch", table)
        groups = Groups.by_code(codes, len(batches))
        counts, means, deviations = feature_moments(table, groups, self.n_threads)
        require_squarable(deviations)
        usable = ((deviations > 0) | ((counts == 1) & (groups.sizes[:, None] == 1))).all(
            axis=0
        ) & deviations.any(axis=0)
        centre, shift, scale = np.zeros(len(usable)), np.zeros(means.shape), np.ones(means.shape)
        if len(batches) > 1:
            if usable.sum() < 2:
                raise ValueError("ComBat needs at least two genes that vary within every batch.")
            counts = counts[:, usable]
            means = means[:, usable]
            variances = deviations[:, usable] ** 2
            centre[usable] = grand = groups.sizes @ means / len(codes)
            pooled = np.sum((counts - 1) * variances, axis=0) / counts.sum(axis=0)
            for k in range(len(batches)):
                offset, ratio = _shrink(
                    counts[k], (means[k] - grand) / np.sqrt(pooled), variances[k] / pooled
                )
                shift[k, usable] = grand + offset * np.sqrt(pooled)
                scale[k, usable] = np.sqrt(ratio)
        self._commit(table, batches_=batches, shift_=shift, scale_=scale, mean_=centre)
        return self

    def transform(self, X: Data, batch: Data = None) -> Any:
        """Adjust samples from the batches that were fitted."""
        genes, batch = self._split(X, batch)
        table: Table = self._new_samples(genes)
        given, known = as_labels(batch, "batch", table), self.batches_.tolist()
        if unseen := [name for name in given.classes.tolist() if name not in known]:
            raise ValueError(
                f"The batch(es) {some_of(unseen)} were not fitted. Refit with samples of each."
            )
        places = np.array([known.index(name) for name in given.classes.tolist()])[given.codes]

        def fill(block: Floats, rows: slice) -> None:
            block -= self.shift_[places[rows]]
            block /= self.scale_[places[rows]]
            block += self.mean_

        return self._output(genes, table, by_rows(table, fill, self.n_threads))

    def fit_transform(self, X: Data, y: Data = None, batch: Data = None) -> Any:
        """Fit, and adjust the same samples."""
        return self.fit(X, batch=batch).transform(X, batch)

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """The names of the genes. `input_features` may include the batch column."""
        self._require_fit()
        if self.batch_column is not None and np.size(input_features) == self.n_features_in_ + 1:
            names, column = np.asarray(input_features, dtype=object), self.batch_column
            input_features = np.delete(names, names == column if column in names else column)
        return super().get_feature_names_out(input_features)


def join_studies(
    studies: "dict[Any, pd.DataFrame]", *, batch_column: str = "batch"
) -> "pd.DataFrame":
    """Stack pandas frames on their common genes, with a last column that names each row's study."""
    import pandas as pd

    if not (hasattr(studies, "items") and all(hasattr(s, "iloc") for _, s in studies.items())):
        raise TypeError("studies must be a dict of pandas frames, by the name of each study.")
    for name, study in studies.items():
        if not study.columns.is_unique or batch_column in study.columns:
            raise ValueError(
                f"Study {name!r} repeats a gene name, or has a column {batch_column!r}. "
                "Rename or average those."
            )
    joined = pd.concat(studies.values(), join="inner")
    if joined.shape[1] == 0:
        raise ValueError("The studies have no gene name in common.")
    batches = np.array(list(studies), dtype=object).repeat(
        [len(study) for study in studies.values()]
    )
    return joined.copy().assign(**{batch_column: batches})
