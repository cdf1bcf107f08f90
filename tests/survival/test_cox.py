import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import chi2

from fastmix import ConvergenceWarning
from fastmix._core.follow_up import FollowUp
from fastmix.survival import cluster_prognosis, concordance, cox, cox_screen, logrank
from fastmix.survival._concordance import pair_counts, share_concordant
from tests.reference import survival as reference
from tests.support import around, at_most, disguises, seeds, thread_counts

TIES = st.sampled_from(["efron", "breslow"])


def cohort(rng, n, p, effect=0.0, tied=False):
    X = rng.normal(size=(n, p))
    death, leaving = rng.exponential(np.exp(-effect * X[:, 0])), rng.exponential(3, n)
    time = np.minimum(death, leaving)
    return X, np.ceil(4 * time) if tied else time, death <= leaving


@pytest.mark.kernel
@given(seeds, around(4, 8), st.integers(0, 2), TIES, st.booleans(), st.booleans(), thread_counts)
def test_screen_is_the_literal_model_of_each_gene(seed, p, k, ties, tied, gaps, n_threads):
    rng = np.random.default_rng(seed)
    X, time, event = cohort(rng, 32, p, 0.5, tied)
    clinical, strata = rng.normal(size=(32, k)), rng.integers(1 + seed % 2, size=32)
    X[rng.random(X.shape) < 0.1 * gaps] = np.nan
    options = {"covariates": clinical if k else None, "strata": strata, "ties": ties}
    screen = cox_screen(X, time, event, n_threads=n_threads, **options)
    for j in {0, p // 2, p - 1}:
        rows = ~np.isnan(X[:, j])
        Z, data = np.c_[clinical, X[:, j]][rows], (time[rows], event[rows], ties, strata[rows])
        beta, se, total = reference.cox(Z, *data)
        start = np.append(reference.cox(Z[:, :k], *data)[0] if k else [], 0)
        null, gradient, information = reference.partial_likelihood(start, Z, *data)
        score = gradient @ np.linalg.solve(information, gradient)
        assert_allclose([screen.coef[j], screen.se[j]], [beta[-1], se[-1]], 1e-6, 1e-8)
        assert_allclose(screen.pvalue[j], chi2.sf(2 * (total - null), 1), 1e-5)
        assert_allclose(screen.score_pvalue[j], chi2.sf(score, 1), 1e-5)


@pytest.mark.kernel
@given(seeds, around(4, 8), TIES, st.booleans())
def test_joint_model_is_the_literal_one(seed, p, ties, tied):
    rng = np.random.default_rng(seed)
    (X, time, event), strata = cohort(rng, 60, p, 0.5, tied), rng.integers(1 + seed % 3, size=60)
    fit = cox(X, time, event, ties=ties, strata=strata)
    beta, se, total = reference.cox(X, time, event, ties, strata)
    assert_allclose([*fit.coef, *fit.se, fit.log_likelihood], [*beta, *se, total], 1e-6, 1e-8)


@pytest.mark.kernel
@given(seeds, st.integers(1, 40))
def test_concordance_counts_every_pair(seed, n):
    rng = np.random.default_rng(seed)
    risk, time, event = rng.integers(6, size=n), rng.integers(8, size=n), rng.random(n) < 0.6
    event[0] = True
    assert concordance(risk, time, event) == pytest.approx(reference.concordance(risk, time, event))
    risks = np.array([risk, rng.normal(size=n), -risk])
    for row, counts in zip(risks, pair_counts(risks, FollowUp(1.0 * time, event)), strict=True):
        assert share_concordant(counts) == pytest.approx(reference.concordance(row, time, event))


def test_lung_screen(public):
    study = public("lung")
    table = cox_screen(study.X, study.time, study.event).to_frame().set_index(study.feature_names)
    assert (table.wald_pvalue < 0.001).sum() == 43
    assert_allclose(
        table.loc["U33017_at", ["coef", "se"]].astype(float), [-4.08350208, 0.969192335]
    )


def test_nki70_with_categories(public):
    study = public("nki70")
    clinical = pd.DataFrame(study.clinical)[["Diam", "N", "ER", "Age"]]
    levels = {"Diam": ["<=2cm", ">2cm"], "N": [">=4", "1-3"]}
    clinical = clinical.astype({key: pd.CategoricalDtype(order) for key, order in levels.items()})
    fit = cox(clinical, study.time, study.event)
    assert fit.names.tolist() == ["Diam[>2cm]", "N[1-3]", "ER[Positive]", "Age"]
    assert_allclose(fit.coef, [0.4606131, -0.8234165, -0.7365436, -0.0407089], atol=1e-7)
    assert_allclose(fit.predict_risk(clinical.iloc[:3, ::-1]), fit.predict_risk(clinical)[:3])


def test_separated_and_constant_genes_leave_the_others_alone():
    time, event, other = np.arange(1, 7), np.repeat([1, 0], 3), [0.3, -1, 2, 0.5, 1, -0.7]
    screen = cox_screen(np.c_[event, np.full(6, 0.1), other, np.full(6, np.nan)], time, event)
    assert screen.status.tolist() == ["separated", "constant", "ok", "too few values"]
    assert screen.pvalue[0] == pytest.approx(chi2.sf(2 * np.log(20), 1), rel=1e-4)
    assert screen.score_pvalue[0] == pytest.approx(logrank(time, event, event).pvalue)
    assert screen.coef[2] == pytest.approx(cox(np.c_[other], time, event).coef[0])
    with pytest.warns(ConvergenceWarning, match="infinity"):
        assert cox({"arm": event}, time, event).separated.all()


def test_any_form_of_X_and_any_unit_give_one_screen(tmp_path):
    rng = np.random.default_rng(0)
    X, (_, time, event) = rng.integers(50, size=(20, 11)).astype(float), cohort(rng, 20, 1)
    expected = cox_screen(X, time, event).pvalue
    for form in [*disguises(X, tmp_path), X * 1e-50, X * 1e50, X + 1e8]:
        assert_allclose(cox_screen(form, time, event.astype(int)).pvalue, expected, 1e-6)


def test_screen_has_its_size_and_intervals_their_coverage():
    rng = np.random.default_rng(0)
    assert at_most(np.mean(cox_screen(*cohort(rng, 100, 4000)).pvalue < 0.05), 0.05, 4000)
    limits = np.array([cox(*cohort(rng, 150, 1, 0.7)).confidence_interval() for _ in range(600)])
    covered = (limits[:, 0] < np.exp(0.7)) & (np.exp(0.7) < limits[:, 1])
    assert 0.925 < covered.mean() < 0.975


def test_predicted_survival_approaches_the_truth():
    fit, new = cox(*cohort(np.random.default_rng(0), 20_000, 1, 0.7)), np.array([[-1.0], [1.0]])
    assert_allclose(
        fit.predict_survival(new, [0.5, 1]), np.exp(-np.exp(0.7 * new) * [0.5, 1]), 0, 0.015
    )


@pytest.mark.parametrize("direction", ["both", "backward", "forward"])
def test_stepwise_ends_where_no_move_lowers_aic(direction):
    X, time, event = cohort(np.random.default_rng(1), 200, 6, 0.8)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    chosen = set(cox(frame, time, event, stepwise=direction).names)

    def aic(names):
        return 2 * len(names) - 2 * cox(frame[sorted(names)], time, event).log_likelihood

    assert "a" in chosen
    assert all(aic(chosen ^ {name}) > aic(chosen) for name in "bcdef")


def test_cluster_prognosis_adjusts_for_a_confounder():
    X, time, event = cohort(np.random.default_rng(0), 400, 2, 1.0)
    clusters = np.where(X.sum(axis=1) > 0, "high", "low")
    result = cluster_prognosis(clusters, time, event, covariates={"stage": X[:, 0]})
    assert result.logrank.pvalue < 1e-6 < 0.01 < result.adjusted_pvalue
    assert_allclose(result.cox.coef, cox({"c": clusters, "s": X[:, 0]}, time, event).coef)


@pytest.mark.parametrize(
    ("time", "event", "cause"),
    [
        ([1, 2, 3, 4], [1, 2, 2, 1], "True or 1 for an event"),
        ([1, 2, 3, 4], ["dead", "alive"] * 2, "True or 1 for an event"),
        ([1, -2, 3, 4], [1, 0, 1, 1], "negative"),
        ([1, 2, 3, 4], [0, 0, 0, 0], "no events"),
        ([1, np.nan, 3, 4], [1, 0, 1, 1], "time"),
    ],
)
@pytest.mark.parametrize("fit", [cox, cox_screen])
def test_bad_follow_up_names_its_cause(fit, time, event, cause):
    with pytest.raises(ValueError, match=cause):
        fit([[0.1], [0.9], [0.4], [0.2]], time, event)


def test_a_determined_column_is_refused():
    X, time, event = cohort(np.random.default_rng(0), 30, 2)
    with pytest.raises(ValueError, match="cannot be estimated"):
        cox(np.c_[X, X.sum(axis=1)], time, event)


@pytest.mark.parametrize("n", [40, 200_000])
def test_a_column_without_information_is_named_at_any_size(n):
    rng = np.random.default_rng(0)
    X, time, strata = rng.normal(size=(n, 2)), rng.random(n), np.arange(n) % 3
    for column in (X @ [0.3, 0.7], strata):
        with pytest.raises(ValueError, match="of 2 cannot be estimated"):
            cox(np.c_[X, column], time, np.ones(n), strata=strata)
    nearly = X[:, 0] + 1e-4 * rng.normal(size=n)
    assert cox(np.c_[X, nearly], time, np.ones(n)).converged
