"""Classifiers for many genes and few samples. `fastmix.validation` gives their honest errors."""

from fastmix.classify._centroids import ShrunkenCentroids
from fastmix.classify._centroids_cv import ShrunkenCentroidsCV
from fastmix.classify._fisher import FisherDiscriminant
from fastmix.classify._rfe import SVMRFE
from fastmix.classify._svm import SupportVectorClassifier
from fastmix.classify._vote import WeightedVote

__all__ = [
    "SVMRFE",
    "FisherDiscriminant",
    "ShrunkenCentroids",
    "ShrunkenCentroidsCV",
    "SupportVectorClassifier",
    "WeightedVote",
]
