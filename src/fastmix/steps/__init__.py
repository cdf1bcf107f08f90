"""The kernels as single checked calls on plain arrays, for callers' own loops.

None allocates anything of the size of X. All release the GIL, and are safe to call from many
threads at once. `fastmix.cython_steps` offers the same to compiled callers.
"""

from fastmix.steps._centroids import centroid_scores
from fastmix.steps._mixtures import (
    EMStep,
    EStep,
    FactorStep,
    MStep,
    e_step,
    em_step,
    factor_step,
    m_step,
)
from fastmix.steps._permutations import permutation_counts

__all__ = [
    "EMStep",
    "EStep",
    "FactorStep",
    "MStep",
    "centroid_scores",
    "e_step",
    "em_step",
    "factor_step",
    "m_step",
    "permutation_counts",
]
