import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from fastmix.survival import cure_model, kaplan_meier, logrank
from tests.support import seeds
from tests.survival.test_cox import cohort


@given(seeds, st.booleans(), st.integers(2, 4))
def test_curves_and_logrank_match_statsmodels(seed, tied, n_groups):
    _, time, event = cohort(np.random.default_rng(seed), 80, 1, tied=tied)
    by, strata = np.arange(80) % n_groups, np.arange(80) // 40
    (curve,), theirs = kaplan_meier(time, event).curves, SurvfuncRight(time, event)
    assert_allclose(curve.survival[curve.n_events > 0], theirs.surv_prob, atol=1e-12)
    assert_allclose(curve.standard_error[curve.n_events > 0][:-1], theirs.surv_prob_se[:-1])
    for layers in (None, strata):
        test = logrank(time, event, by, strata=layers)
        assert_allclose(
            [test.statistic, test.pvalue], survdiff(time, event, by, strata=layers), 1e-6
        )


def test_summaries_by_hand():
    result = kaplan_meier([1, 2, 3, 4, 1, 5], [1, 1, 1, 1, 0, 0], list("aaaabb"))
    assert result.median.tolist() == [2.5, np.inf]
    assert result.at_risk([0, 2, 9]).tolist() == [[4, 3, 0], [2, 1, 0]]
    assert result.restricted_mean(4)[0].tolist() == [2.5, 4]
    assert len(result.to_frame()) == 6


def test_nki70_by_receptor(public):
    study = public("nki70")
    data = study.time, study.event, study.clinical["ER"]
    assert logrank(*data).statistic == pytest.approx(5.13709376)
    expected = [[8.41879, 11.34033], [1.20911, 0.50845]]
    assert_allclose(kaplan_meier(*data).restricted_mean(15), expected, atol=1e-5)


def test_curve_intervals_have_their_coverage():
    rng, hits = np.random.default_rng(0), []
    for _ in range(600):
        result = kaplan_meier(*cohort(rng, 150, 1)[1:])
        (curve,), ((mean,), (se,)) = result.curves, result.restricted_mean(1.5)
        at, (low, high) = curve.time.searchsorted(1) - 1, result.median_interval[0]
        curve_hit = curve.lower[at] < np.exp(-1) < curve.upper[at]
        hits.append([curve_hit, low < np.log(2) < high, abs(mean + np.expm1(-1.5)) < 1.96 * se])
    assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.027)


@pytest.mark.parametrize("unit", [1e-6, 1, 365.25, 1e9])
def test_cure_model_in_any_unit(unit):
    fit = cure_model(np.array([1, 2, 3, 4, 5, 10, 10, 10]) * unit, np.arange(8) < 5)
    assert_allclose(
        [fit.cure_fraction, fit.shape, fit.scale / unit], [0.375, 2.294, 3.394], 0, 6e-4
    )


@pytest.mark.parametrize(
    ("name", "expected", "total"),
    [
        ("lung", [0.55852, 1.10951, 37.582], -140.074759),
        ("nki70", [0.44346, 1.2002, 9.3202], -195.821538),
    ],
)
def test_cure_model_on_public_studies(public, name, expected, total):
    fit = cure_model(public(name).time, public(name).event)
    assert_allclose([fit.cure_fraction, fit.shape, fit.scale], expected, 5e-5)
    assert fit.log_likelihood == pytest.approx(total, abs=1e-6)


def test_cure_intervals_have_their_coverage():
    rng, hits, truth = np.random.default_rng(0), [], [1.5, 2.0, -0.9, 0.8]
    for _ in range(400):
        dose = rng.normal(0.5, 1, 300)
        cured = rng.logistic(size=300) < truth[2] + truth[3] * dose
        death, leaving = np.where(cured, np.inf, 2 * rng.weibull(1.5, 300)), rng.uniform(0, 10, 300)
        table = cure_model(np.minimum(death, leaving), death < leaving, {"dose": dose}).to_frame()
        hits.append((table.lower.iloc[1:] < truth) & (truth < table.upper.iloc[1:]))
    assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.033)


def test_times_that_differ_by_rounding_tie():
    assert kaplan_meier([0.1 + 0.2, 0.3, 1, 2], [1, 0, 1, 1]).survival_at(0.5).item() == 0.75
    assert kaplan_meier([3e-20, 2e-20, 1, 2], [1, 0, 1, 1]).survival_at(0.5) == pytest.approx(2 / 3)


def test_a_curve_without_events_stays_at_one():
    fit = kaplan_meier([1, 2, 3], [0, 0, 0])
    assert (fit.survival_at(9).item(), fit.median.item()) == (1, np.inf)
