"""Simulated studies with known truth, and seven public ones."""

from fastmix.datasets._public import NAMES, load
from fastmix.datasets._simulate import simulate_study
from fastmix.datasets._study import Study

__all__ = ["NAMES", "Study", "load", "simulate_study"]
