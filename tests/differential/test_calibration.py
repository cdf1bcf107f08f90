"""Quick, seeded versions of `python -m benchmarks.calibration`."""

import numpy as np
import pytest

from benchmarks.calibration import LEVEL, Setting, rates, simulate
from fastmix.differential import moderated_t, permutation_test, sam, t_test
from tests.support import at_most

TRIALS = 80
ESTIMATE_PI0 = {"pooled q", "SAM", "qvalue", "local_fdr", "beta"}
SETTINGS = [
    Setting(3, 3, "independent"),
    Setting(5, 15, "independent"),
    Setting(10, 10, "blocks"),
    Setting(6, 6, "missing"),
    Setting(50, 50, "one factor"),
]


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_levels_hold_where_samples_are_exchangeable(setting):
    found = rates(setting, TRIALS, n_genes=500, n_permutations=199)
    for test, size in found["Size"].items():
        assert size < (0.07 if setting.kind == "one factor" else 0.058), test
    assert found["Size"]["moderated"] > 0.035
    for method, rate in found["Any call on pure noise"].items():
        assert at_most(rate, LEVEL, TRIALS), method
    for method, rate in found["FDR, or family-wise rate"].items():
        if method in ("maxT", "Holm"):
            assert at_most(rate, LEVEL, TRIALS), method
        elif setting.kind != "one factor" or method not in ESTIMATE_PI0:
            assert rate < 0.07, method
    assert found["Power"]["moderated"] > 0.7


def test_only_welch_keeps_its_size_under_unequal_variances():
    size = rates(Setting(5, 15, "unequal"), 20, n_genes=1000, n_permutations=99)["Size"]
    assert size["Welch"] < 0.06
    assert size["Student"] == pytest.approx(0.22, abs=0.01)


@pytest.mark.parametrize("sizes", [(5, 15), (15, 5), (8, 8)], ids=str)
def test_gene_lists_allow_for_a_noisier_class(sizes):
    found = rates(Setting(*sizes, "unequal"), 40, n_genes=1000, n_permutations=199)
    for method in ("moderated", "pooled", "SAM"):
        assert found["FDR, or family-wise rate"][method] < 0.08, method
        assert found["Power"][method] > 0.3, method
    for method in ("maxT", "Welch", "SAM"):
        assert found["Any call on pure noise"][method] < 0.15, method


def test_the_variance_ratio_is_reported_only_where_it_is_used():
    for kind, expected in (("unequal", pytest.approx(1 / 9, rel=0.1)), ("independent", None)):
        X, y, _ = simulate(Setting(5, 15, kind), 2000, 0.1, np.random.default_rng(0))
        for result in (t_test(X, y), moderated_t(X, y), permutation_test(X, y), sam(X, y)):
            assert result.variance_ratio == expected
            assert ("variance ratio" in repr(result)) == (kind == "unequal")
