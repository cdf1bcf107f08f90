"""Fitted estimators in files."""

from fastmix._saving._files import load, save

__all__ = ["load", "save"]
