"""Figures. Each function draws on `ax`, or on a new figure, and returns the axes."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("fastmix.plot needs matplotlib: pip install matplotlib") from error

from fastmix.plot._centroids import centroids
from fastmix.plot._contours import mixture_contours
from fastmix.plot._differential import sam, volcano
from fastmix.plot._errors import error_curve
from fastmix.plot._gene_groups import gene_groups, metagenes
from fastmix.plot._hazards import hazard_ratios
from fastmix.plot._heatmap import heatmap
from fastmix.plot._histograms import permutation_null, pvalue_histogram, z_histogram
from fastmix.plot._model_choice import bic_curve, gap_curve
from fastmix.plot._pca import pca
from fastmix.plot._probabilities import class_probabilities
from fastmix.plot._survival import kaplan_meier

__all__ = [
    "bic_curve",
    "centroids",
    "class_probabilities",
    "error_curve",
    "gap_curve",
    "gene_groups",
    "hazard_ratios",
    "heatmap",
    "kaplan_meier",
    "metagenes",
    "mixture_contours",
    "pca",
    "permutation_null",
    "pvalue_histogram",
    "sam",
    "volcano",
    "z_histogram",
]
