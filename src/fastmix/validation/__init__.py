"""Error rates that repeat all tuning and gene selection inside every resample."""

from fastmix.validation._curve import SelectionCurve, selection_curve
from fastmix.validation._error import ErrorEstimate, estimate_error

__all__ = ["ErrorEstimate", "SelectionCurve", "estimate_error", "selection_curve"]
