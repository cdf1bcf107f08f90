import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator
from sklearn.cross_decomposition import PLSRegression

from fastmix.differential import permutation_test, sam, t_test
from fastmix.survival import PLSCox, SupervisedPCA, cox, cox_screen, estimate_concordance
from tests.support import at_most, standardised
from tests.survival.test_cox import cohort


def with_signature(seed=0):
    X, time, event = cohort(np.random.default_rng(seed), 120, 300, 1.2)
    X[:, 1:20] += 1.5 * X[:, :1]
    return X, time, event


def test_supervised_pca_is_screen_then_svd_then_cox():
    X, time, event = with_signature()
    model = SupervisedPCA(15, 2).fit(X, np.c_[time, event])
    best = np.argsort(-np.abs(cox_screen(X, time, event).score))[:15]
    components = np.linalg.svd(standardised(X[:, best], 0))[0][:, :2]
    assert_allclose(model.predict(X), cox(components, time, event).predict_risk(components), 1e-6)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_pls_components_match_scikit_learn():
    X, time, event = with_signature()
    model = PLSCox(300, 3, response="time").fit(X, np.c_[time, event])
    components = PLSRegression(3).fit(X, time).transform(X)
    assert_allclose(model.predict(X), cox(components, time, event).predict_risk(components), 1e-5)


@pytest.mark.parametrize("model", [SupervisedPCA(), PLSCox()])
def test_held_out_concordance_is_a_half_on_noise_and_high_on_signal(model):
    def held_out(X, time, event, **options):
        return estimate_concordance(model, X, np.c_[time, event], rng=0, **options).concordance

    noise = [held_out(*cohort(np.random.default_rng(seed), 80, 300)) for seed in range(20)]
    assert np.mean(noise) == pytest.approx(0.5, abs=0.04)
    assert (
        held_out(*with_signature(), n_threads=1) == held_out(*with_signature(), n_threads=2) > 0.7
    )


class FirstGene(BaseEstimator):
    def __init__(self, convert):
        self.convert = convert

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.convert(X[:, 0].round())


def test_a_foreign_risk_may_have_any_type_but_not_nan():
    X, time, event = with_signature()

    def held_out(convert):
        return estimate_concordance(FirstGene(convert), X, np.c_[time, event], rng=0).concordance

    assert held_out(np.float32) == held_out(np.int16) == held_out(list) == held_out(np.float64)
    with pytest.raises(ValueError, match=r"predicted risk of fold \d is nan"):
        held_out(lambda risk: risk * np.nan)


def test_survival_as_the_outcome_of_permutation_tests():
    X, time, event = with_signature()
    y, options = np.c_[time, event], {"outcome": "survival", "rng": 0}
    test = permutation_test(X, y, **options)
    assert np.corrcoef(test.statistic, cox_screen(X, time, event).score)[0, 1] > 0.98
    assert at_most(np.mean(test.pvalue[20:] < 0.05), 0.05, 280)
    for called in (test.called(fdr=0.05), sam(X, y, **options).called(fdr=0.05)):
        assert called[:20].all()
        assert called[20:].sum() <= 4
    with pytest.raises(ValueError, match="cox_screen"):
        t_test(X, y, outcome="survival")


def test_folds_that_hold_no_pair_are_refused():
    X, y = np.random.default_rng(0).normal(size=(20, 9)), np.c_[np.arange(20), np.ones(20)]
    with pytest.raises(ValueError, match="fewer folds"):
        estimate_concordance(SupervisedPCA(1), X, y, cv=20)
    with pytest.raises(ValueError, match="fewer folds"):
        SupervisedPCA(cv=20).fit(X, y)
