"""Quick, seeded versions of `python -m benchmarks.calibration`."""

import pytest

from benchmarks.calibration import LEVEL, Setting, rates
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
