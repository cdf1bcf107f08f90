"""Builds the package in outside/, which cimports the steps."""

import importlib
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastmix
from fastmix import steps
from tests.steps.test_steps import ANALYZERS, CENTROIDS, NORMALS, X

OK, BAD_ARGUMENT, NOT_FINITE, NOT_POSITIVE = range(4)


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    target = tmp_path_factory.mktemp("outside")
    environment = os.environ | {
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "PYTHONPATH": str(Path(fastmix.__file__).parents[1]),  # for an editable install
    }
    command = ["install", "--no-build-isolation", "--no-deps", "--no-index", "--target", target]
    run = subprocess.run(
        [sys.executable, "-m", "pip", *command, Path(__file__).with_name("outside")],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(target)
        return importlib.import_module("outside")


def copies(arrays):
    return [array.copy() for array in arrays]


def assert_all_equal(found, expected):
    for a, b in zip(found, expected, strict=False):
        assert_array_equal(a, b)


def test_the_mixture_steps(outside):
    state, expected = copies(NORMALS), steps.em_step(X, *steps.em_step(X, *NORMALS)[:3])
    assert outside.em(X, *state, 2) == (OK, expected.log_likelihood)
    assert_all_equal(state, expected)

    state, tau = [*copies(NORMALS[:2]), np.ones(3)], np.empty((50, 2))
    expected = steps.e_step(X, *state, covariance_type="tied_diag").responsibilities
    assert outside.e_then_m(X, *state, tau) == OK
    assert_all_equal(state, steps.m_step(X, expected, covariance_type="tied_diag", reg_covar=0.5))

    state = copies(ANALYZERS)
    assert outside.factor(X, *state) == OK
    assert_all_equal(state, steps.factor_step(X, *ANALYZERS))


def test_counts_and_scores(outside):
    y, counts, scores = np.arange(50, dtype="i4") % 2, np.empty(3, "i8"), np.empty((50, 2))
    permutations = np.random.default_rng(0).permuted(
        np.tile(np.arange(50, dtype="i4"), (99, 1)), axis=1
    )
    assert outside.count(X, y, permutations, counts) == OK
    assert_array_equal(
        counts,
        steps.permutation_counts(X, y, permutations, statistic="student", alternative="greater"),
    )
    assert outside.count(X, y, permutations * 2, counts) == BAD_ARGUMENT
    assert outside.count(X + np.inf, y, permutations, counts) == NOT_FINITE
    assert outside.score(X, *CENTROIDS, scores) == OK
    assert_array_equal(scores, steps.centroid_scores(X, *CENTROIDS, threshold=0.5))


def test_failures_are_status_codes(outside):
    state = copies(NORMALS)
    assert outside.without_data() == BAD_ARGUMENT
    assert outside.em(X * np.nan, *state, 1)[0] == NOT_FINITE
    assert outside.em(X, *state[:2], -state[2], 1)[0] == NOT_POSITIVE
    assert_all_equal(state, NORMALS)
