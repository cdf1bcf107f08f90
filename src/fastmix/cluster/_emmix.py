"""EMMIX-GENE: screen genes, group them, and cluster the samples."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from fastmix._core.estimator import clone
from fastmix._core.exceptions import ImpossibleModelError
from fastmix._core.finite import require_finite
from fastmix._core.options import check_choice, check_integer, is_integer
from fastmix._core.random import as_generator
from fastmix._core.table import Table, as_table
from fastmix._core.transformer import Transforms
from fastmix._core.typing import Array, Data, Floats, Indices, Mask, Seed
from fastmix.cluster._gene_groups import GeneGroups, group_table
from fastmix.cluster._screen import GeneScreen, screen_genes
from fastmix.mixture import FactorMixture, GaussianMixture, StudentMixture
from fastmix.mixture._base import Mixture

if TYPE_CHECKING:
    import pandas as pd

_NULL_FACTORS = 8


class Reduction(NamedTuple):
    """The first two steps, and the features that they hand to the third."""

    screen: GeneScreen
    groups: GeneGroups
    columns: Indices | None  # among the kept genes; None for the metagenes

    def features(self, values: Array) -> Floats:
        kept = values[:, self.screen.support]
        return (
            self.groups.transform(kept)
            if self.columns is None
            else self.groups.standardise(kept)[:, self.columns]
        )


class EmmixGene(Transforms):
    """Clusters samples by the genes that split them (McLachlan, Bean and Peel 2002).

    It runs `screen_genes`, then `group_genes` on the genes kept, and then fits a mixture of factor
    analyzers. Screening makes even noise look clustered, so judge the clusters by `bootstrap_lrt`,
    `gap_statistic` or `clest`, which repeat the screen in each replicate.

    Parameters
    ----------
    n_clusters, n_groups : int
    n_factors : int
        Lowered if the features or samples are too few for it.
    features : "metagenes", "top_genes" or int
        What the samples are clustered on. A number is one group's genes, 0 being the best group.
    n_top_genes : int
    threshold, min_size
        As in `screen_genes`.
    df, n_init
        As in `FactorMixture`.
    random_state, n_threads, progress

    Attributes
    ----------
    labels_ : (n_samples,) array
    support_ : (n_features,) bool array
        The genes kept.
    gene_groups_ : (n_features,) array
        The rank of each gene's group, and -1 for a gene that was not kept.
    metagenes_ : (n_samples, n_groups) array
    screen_ : GeneScreen
    mixture_ : fitted mixture

    Examples
    --------
    >>> from fastmix.datasets import simulate_study
    >>> study = simulate_study(60, 500, effect=5, rng=0)
    >>> labels = EmmixGene(2, random_state=0).fit(study.X).labels_
    >>> len(set(zip(labels, study.y)))
    2
    """

    _kind = "clusterer"
    n_clusters: int
    n_groups: int
    n_factors: int
    features: str | int
    n_top_genes: int
    threshold: float
    min_size: int
    df: str | float | None
    n_init: int
    random_state: Seed
    n_threads: int | None
    progress: bool | None

    labels_: Indices
    support_: Mask
    gene_groups_: Indices
    metagenes_: Floats
    screen_: GeneScreen
    mixture_: Mixture
    _reduction: Reduction

    def __init__(
        self,
        n_clusters: int = 2,
        n_groups: int = 20,
        *,
        n_factors: int = 2,
        features: str | int = "metagenes",
        n_top_genes: int = 50,
        threshold: float = 8.0,
        min_size: int = 8,
        df: str | float | None = None,
        n_init: int = 5,
        random_state: Seed = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())

    def _reduce(self, table: Table, rng: "np.random.Generator") -> Reduction | None:
        """None if no gene passes the screen."""
        n_groups = check_integer("n_groups", self.n_groups)
        n_top = check_integer("n_top_genes", self.n_top_genes)
        if is_integer(self.features):
            check_integer("features", self.features, least=0)
        else:
            check_choice("features", self.features, ("metagenes", "top_genes"))
        require_finite(table)
        screen = screen_genes(
            table.values,
            threshold=self.threshold,
            min_size=self.min_size,
            rng=rng,
            n_threads=self.n_threads,
            progress=self.progress,
        )
        if not screen.support.any():
            return None
        groups = group_table(Table(table.values[:, screen.support]), n_groups, rng, self.n_threads)
        columns = None
        if self.features == "top_genes":
            columns = np.argsort(-screen.statistic[screen.support], kind="stable")[:n_top]
        elif self.features != "metagenes":
            columns = np.flatnonzero(groups.groups == self.features)
        return Reduction(replace(screen, feature_names=table.feature_names), groups, columns)

    def _mixture(
        self, shape: tuple[int, ...], g: int, n_factors: int, rng: "np.random.Generator"
    ) -> Mixture:
        n, p = shape
        options: dict[str, Any] = {
            "n_init": self.n_init,
            "n_threads": self.n_threads,
            "random_state": rng,
        }
        # More factors than this would leave the uniquenesses undetermined (Ledermann's bound).
        q = min(n_factors, int((2 * p + 1 - np.sqrt(8 * p + 1)) / 2), (n - 1) // g - 2)
        if q >= 1:
            return FactorMixture(g, q, df=self.df, **options)
        options["covariance_type"] = "tied" if p <= 2 else "tied_diag"
        return (
            GaussianMixture(g, **options)
            if self.df is None
            else StudentMixture(g, self.df, **options)
        )

    def _cluster(self, features: Floats, g: int, rng: "np.random.Generator") -> Mixture:
        n_factors = check_integer("n_factors", self.n_factors)
        return self._mixture(features.shape, g, n_factors, rng).fit(features)

    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit to samples x genes `X`; `y` is ignored."""
        table, rng = as_table(X), as_generator(self.random_state, "random_state")
        g = check_integer("n_clusters", self.n_clusters)
        reduction = self._reduce(table, rng)
        if reduction is None:
            raise ImpossibleModelError(
                "No gene passes the screen, so the samples show no clusters. To cluster them "
                "anyway, lower threshold or min_size."
            )
        features = reduction.features(table.values)
        if features.size == 0:
            raise ValueError(
                f"features={self.features}, but there are {len(reduction.groups.sizes)} groups."
            )
        mixture = self._cluster(features, g, rng)
        gene_groups = np.full(table.values.shape[1], -1)
        gene_groups[reduction.screen.support] = reduction.groups.groups
        self._commit(
            table,
            labels_=mixture.predict(features),
            support_=reduction.screen.support,
            gene_groups_=gene_groups,
            metagenes_=reduction.groups.metagenes,
            screen_=reduction.screen,
            mixture_=mixture.set_params(random_state=int(rng.integers(2**31))),
            _reduction=reduction,
        )
        return self

    def _finite_values(self, X: Data) -> Array:
        table = self._new_samples(X)
        require_finite(table)
        return table.values

    def fit_predict(self, X: Data, y: Data = None) -> Indices:
        """Fit, and return `labels_`."""
        return self.fit(X).labels_

    def predict(self, X: Data) -> Indices:
        """The cluster of each new sample, on the scaling of the training data."""
        return self.predict_proba(X).argmax(axis=1)

    def predict_proba(self, X: Data) -> Floats:
        """The posterior probability of each cluster."""
        values = self._finite_values(X)
        return self.mixture_.predict_proba(self._reduction.features(values))

    def _names_out(self, names_in: Array) -> Array:
        return self._numbered(self.metagenes_.shape[1])

    def transform(self, X: Data) -> Any:
        """The metagenes of new samples."""
        values = self._finite_values(X)
        return self._contained(X, self._reduction.groups.transform(values[:, self.support_]))

    def fit_transform(self, X: Data, y: Data = None) -> Any:
        """Fit, and return the metagenes."""
        return self.fit(X).transform(X)

    def group_table(self) -> "pd.DataFrame":
        """The groups, best first, with their statistics and genes."""
        self._require_fit()
        names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))[self.support_]
        return replace(self._reduction.groups, feature_names=names).to_frame()

    def _features_of(self, values: Array, rng: "np.random.Generator") -> Floats:
        reduction = self._reduce(Table(values), rng)
        return np.empty((len(values), 0)) if reduction is None else reduction.features(values)

    def _fit_orders(
        self, values: Array, orders: tuple[int, ...], rng: "np.random.Generator"
    ) -> list[Any]:
        """For `bootstrap_lrt`: one screen, and then a mixture of each order."""
        features = self._features_of(values, rng)
        if features.size == 0:
            return [None] * len(orders)
        largest = self._mixture(
            features.shape, max(orders), check_integer("n_factors", self.n_factors), rng
        )
        return [clone(largest, n_components=g).fit(features) for g in orders]

    def _null_model(self, values: Array, g: int, rng: "np.random.Generator") -> Mixture:
        """For `bootstrap_lrt`: all genes, with enough factors to keep their main correlations."""
        return self._mixture(values.shape, g, _NULL_FACTORS, rng).fit(values)

    def _partitions(self, values: Array, sizes: range, rng: "np.random.Generator") -> list[Indices]:
        """For `gap_statistic` and `clest`: one screen, and then a clustering of each size."""
        features = self._features_of(values, rng)
        if features.size == 0:
            return [np.zeros(len(values), np.intp) for _ in sizes]
        return [self._cluster(features, g, rng).predict(features) for g in sizes]
