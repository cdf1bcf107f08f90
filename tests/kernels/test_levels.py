import os
import subprocess
import sys

import pytest

from fastmix import _kernels

LANES = {"baseline": 2, "v3": 4, "v4": 8}


def python_at(level, *arguments):
    environment = os.environ | {"FASTMIX_ISA": level}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )


@pytest.mark.kernel
def test_the_chosen_level_is_the_one_loaded():
    assert (os.environ.get("FASTMIX_ISA") or _kernels.SUPPORTED_LEVELS[-1]) == _kernels.LEVEL
    assert LANES[_kernels.LEVEL] == _kernels.vector_math.N_LANES


@pytest.mark.parametrize(
    "level", [name for name in _kernels.SUPPORTED_LEVELS if name != _kernels.LEVEL]
)
def test_kernel_tests_pass_on_every_other_level(level, request):
    root = str(request.config.rootpath / "tests")
    run = python_at(
        level, "-m", "pytest", "-q", "-x", "-m", "kernel", "-p", "no:cacheprovider", root
    )
    assert run.returncode == 0, run.stdout[-4000:]


def test_an_unknown_level_is_refused():
    assert "choose one of baseline" in python_at("v9", "-c", "import fastmix.classify").stderr


def test_permutation_counts_are_the_same_on_every_level():
    code = """
import hashlib, numpy as np
from fastmix.differential import permutation_test
X = np.random.default_rng(0).normal(size=(23, 300)).round(1)
r = permutation_test(X, np.arange(23) < 9, n_permutations=500, rng=0)
print(hashlib.sha256(np.array([r.pvalue, r.pooled_pvalue, r.maxt_pvalue])).hexdigest())
"""
    digests = {python_at(level, "-c", code).stdout.strip() for level in _kernels.SUPPORTED_LEVELS}
    assert [len(digest) for digest in digests] == [64]
