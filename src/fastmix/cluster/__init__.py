"""Clustering genes and samples, and choosing the number of clusters."""

from fastmix.cluster._clest import ClestResult, clest
from fastmix.cluster._emmix import EmmixGene
from fastmix.cluster._gap import GapResult, gap_statistic
from fastmix.cluster._gene_groups import GeneGroups, group_genes
from fastmix.cluster._hierarchical import Dendrogram, hierarchical
from fastmix.cluster._kmeans import KMeans
from fastmix.cluster._screen import GeneScreen, screen_genes

__all__ = [
    "ClestResult",
    "Dendrogram",
    "EmmixGene",
    "GapResult",
    "GeneGroups",
    "GeneScreen",
    "KMeans",
    "clest",
    "gap_statistic",
    "group_genes",
    "hierarchical",
    "screen_genes",
]
