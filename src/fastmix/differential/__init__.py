"""Which features differ between classes, or follow an outcome."""

from fastmix.differential._moderated import ModeratedResult, moderated_t
from fastmix.differential._permutation import PermutationResult, permutation_test
from fastmix.differential._sam import SamResult, sam
from fastmix.differential._t_test import TTestResult, t_test

__all__ = [
    "ModeratedResult",
    "PermutationResult",
    "SamResult",
    "TTestResult",
    "moderated_t",
    "permutation_test",
    "sam",
    "t_test",
]
