"""Groups of genes with like profiles, and their metagenes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastmix._core.exceptions import quietly
from fastmix._core.finite import require_finite
from fastmix._core.options import check_integer
from fastmix._core.random import as_generator
from fastmix._core.results import Result, frame
from fastmix._core.table import Table, as_table, in_fitted_order
from fastmix._core.typing import Array, Data, Floats, Indices, Seed
from fastmix.cluster._screen import screen_genes
from fastmix.mixture import GaussianMixture
from fastmix.mixture._units import measure_units

if TYPE_CHECKING:
    import pandas as pd


def _group_means(standardised: Floats, groups: Indices) -> Floats:
    order, sizes = groups.argsort(kind="stable"), np.bincount(groups)
    return np.add.reduceat(standardised[:, order], sizes.cumsum() - sizes, axis=1) / sizes


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class GeneGroups(Result):
    """Groups numbered by rank: the metagene of group 0 splits the samples best.

    Attributes
    ----------
    groups : (n_features,) array
    metagenes : (n_samples, n_groups) array
        The mean of each group's standardised genes.
    statistic, sizes : (n_groups,) arrays
        The metagene's -2 log lambda, as in `screen_genes`, and the number of genes.
    centre, scale : (n_features,) arrays
        The standardisation, which `transform` reuses.
    """

    groups: Indices
    metagenes: Floats
    statistic: Floats
    sizes: Indices
    centre: Floats
    scale: Floats
    feature_names: Array | None

    def standardise(self, X: Data) -> Floats:
        """New samples on the scale of those that were grouped."""
        table = in_fitted_order(X, self.feature_names, len(self.groups), "group_genes")
        require_finite(table)
        return (table.values - self.centre) / self.scale

    def transform(self, X: Data) -> Floats:
        """The metagenes of new samples."""
        return _group_means(self.standardise(X), self.groups)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each group, best first."""
        names = np.arange(len(self.groups)) if self.feature_names is None else self.feature_names
        genes = [names[self.groups == group].tolist() for group in range(len(self.sizes))]
        return frame(
            {"statistic": self.statistic, "n_genes": self.sizes, "genes": genes}, None, "group"
        )

    def _summary(self) -> str:
        return f"{len(self.groups):,} genes in {len(self.sizes)} groups"


def group_table(
    table: Table, n_groups: int, rng: "np.random.Generator", n_threads: int | None
) -> GeneGroups:
    n = len(table.values)
    units = measure_units(table, None, 0.0, False, 1)
    centre = units.centre
    scale = np.where(units.redundant, np.inf, units.scale * np.sqrt(n / (n - 1)))
    standardised = (table.values - centre) / scale
    # With no more distinct genes than groups, each is its own.
    signatures = np.einsum("n,nj->j", np.cos(np.arange(n) ** 2), standardised).round(9)
    distinct, groups = np.unique(signatures, return_inverse=True)
    if len(distinct) > n_groups:
        model = GaussianMixture(
            n_groups, covariance_type="tied_spherical", random_state=rng, n_threads=n_threads
        )
        groups = np.unique(model.fit_predict(standardised.T), return_inverse=True)[1]
    metagenes = _group_means(standardised, groups)
    with quietly():
        statistic = screen_genes(metagenes, min_size=1, rng=rng, n_threads=n_threads).statistic
    statistic = np.nan_to_num(statistic)  # a constant metagene splits nothing
    order = np.argsort(-statistic, kind="stable")
    return GeneGroups(
        groups=order.argsort()[groups],
        metagenes=metagenes[:, order],
        statistic=statistic[order],
        sizes=np.bincount(groups)[order],
        centre=centre,
        scale=scale,
        feature_names=table.feature_names,
    )


def group_genes(
    X: Data, n_groups: int = 20, *, rng: Seed = None, n_threads: int | None = None
) -> GeneGroups:
    """The second step of EMMIX-GENE: cluster standardised genes by a tied spherical normal mixture.

    Parameters
    ----------
    X : (n_samples, n_features) array or frame
        Usually the genes that `screen_genes` kept.
    n_groups : int
        There are fewer if there are fewer distinct genes, or if a group ends up empty.
    """
    table = as_table(X)
    if len(table.values) < 4:
        raise ValueError(f"Ranking groups needs at least 4 samples; X has {len(table.values)}.")
    return group_table(table, check_integer("n_groups", n_groups), as_generator(rng), n_threads)
