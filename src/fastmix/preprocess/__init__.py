"""From raw measurements to a matrix that can be analysed.

A frame in gives a frame out. Whatever learns from the samples is also a transformer, to be put
inside cross-validation.
"""

from fastmix.preprocess._batches import BatchAdjuster, join_studies
from fastmix.preprocess._filter import GeneFilter, filter_genes
from fastmix.preprocess._glog import GeneralizedLog, glog
from fastmix.preprocess._impute import KNNImputer, knn_impute
from fastmix.preprocess._logs import log_cpm, log_ratio, m_values
from fastmix.preprocess._quantiles import QuantileNormalizer
from fastmix.preprocess._replicates import average_replicates
from fastmix.preprocess._standardize import Standardizer, standardize

__all__ = [
    "BatchAdjuster",
    "GeneFilter",
    "GeneralizedLog",
    "KNNImputer",
    "QuantileNormalizer",
    "Standardizer",
    "average_replicates",
    "filter_genes",
    "glog",
    "join_studies",
    "knn_impute",
    "log_cpm",
    "log_ratio",
    "m_values",
    "standardize",
]
