"""Classifiers that choose their own genes."""

from fastmix.classify._centroids import ShrunkenCentroids
from fastmix.classify._centroids_cv import ShrunkenCentroidsCV

__all__ = ["ShrunkenCentroids", "ShrunkenCentroidsCV"]
