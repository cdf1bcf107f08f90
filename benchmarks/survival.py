"""Survival curves and models."""

from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from benchmarks.data import size
from benchmarks.harness import Case, Peer
from benchmarks.r_peers import run_r
from fastmix import survival

_SURV = "y <- Surv(time, event)"


def cohort(n, p, tied=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    death, leaving = rng.exponential(np.exp(-0.5 * X[:, 0])), rng.exponential(1, n)
    time = np.minimum(death, leaving)
    return X, np.ceil(20 * time) if tied else time, death < leaving


def close(ours, theirs):
    assert_allclose(np.ravel(ours), np.ravel(theirs), 1e-5, 1e-6)


def _screen(n, p):
    X, time, event = cohort(n, p, tied=True)
    code = """apply(X, 1, function(x) coxph.fit(matrix(x), y, NULL, NULL, NULL, control, NULL,
        "efron", NULL, resid = FALSE)$coefficients)"""
    setup = _SURV + "; control <- coxph.control()"
    peer = partial(run_r, "survival", code, setup, X=X, time=time, event=event)
    return Case(
        f"Cox screen, {size(X)}",
        lambda: survival.cox_screen(X, time, event).coef,
        [Peer("a loop over coxph.fit", peer, close, 20)],
    )


def _cox(n, p, tied, ties):
    X, time, event = cohort(n, p, tied)
    frame = pd.DataFrame(X).add_prefix("x").assign(time=time, event=event)
    records = frame[["event", "time"]].to_records(index=False)
    code = f"""f <- coxph(y ~ Z, ties = '{ties}')
        c(coef(f), sqrt(diag(f$var)), f$score, f$concordance[6])"""

    def ours():
        fit = survival.cox(X, time, event, ties=ties)
        return np.r_[fit.coef, fit.se, fit.score_test.statistic, fit.concordance]

    def lifelines():
        return import_module("lifelines").CoxPHFitter().fit(frame, "time", "event").params_

    def sksurv():
        model = import_module("sksurv.linear_model").CoxPHSurvivalAnalysis(ties=ties)
        return model.fit(X, records).coef_

    def same_coefficients(ours, theirs):
        assert_allclose(ours[:p], theirs, atol=1e-3)

    r = partial(run_r, "survival", code, _SURV + "; Z <- t(X)", X=X, time=time, event=event)
    peers = [Peer("R survival", r, close), Peer("scikit-survival", sksurv, same_coefficients)]
    if ties == "efron":
        peers.append(Peer("lifelines", lifelines, same_coefficients))
    return Case(f"Cox model, {size(X)}, {'tied' if tied else 'untied'}, {ties}", ours, peers)


def _curves(n):
    X, time, event = cohort(n, 1, tied=True)
    by, risk = np.arange(n) % 3, X[:, 0]
    r = partial(run_r, "survival", setup=_SURV, time=time, event=event, by=by, risk=risk)

    def curve():
        (fit,) = survival.kaplan_meier(time, event).curves
        return np.c_[fit.survival, fit.lower, fit.upper][:-1]

    def sksurv_curve():
        estimator = import_module("sksurv.nonparametric").kaplan_meier_estimator
        return estimator(event, time, conf_type="log-log")[1][:-1]

    def lifelines_test():
        test = import_module("lifelines.statistics").multivariate_logrank_test
        return test(time, by, event).test_statistic

    code = "f <- survfit(y ~ 1); t(head(cbind(f$surv, f$lower, f$upper), -1))"
    peers = [
        Peer("R survival", partial(r, code), close),
        Peer("scikit-survival", sksurv_curve, lambda ours, theirs: close(ours[:, 0], theirs)),
    ]
    yield Case(f"Kaplan-Meier, n = {n:,}", curve, peers)
    peers = [
        Peer("R survival", partial(r, "survdiff(y ~ by)$chisq"), close),
        Peer("lifelines", lifelines_test, close),
    ]
    yield Case(f"Log-rank, n = {n:,}", lambda: survival.logrank(time, event, by).statistic, peers)
    peer = Peer(
        "R survival", partial(r, "concordance(y ~ risk, reverse = TRUE)$concordance"), close
    )
    yield Case(f"Concordance, n = {n:,}", partial(survival.concordance, risk, time, event), [peer])


def _cure(n):
    rng = np.random.default_rng(0)
    death = np.where(rng.random(n) < 0.4, np.inf, rng.weibull(1.5, n))
    time, event = np.minimum(death, leaving := rng.uniform(0, 5, n)), death < leaving

    def loss(point):
        odds, shape, scale = np.exp(point)
        hazard = (time / scale) ** shape
        terms = np.where(
            event, np.log(shape * hazard / time) - hazard, np.log(odds + np.exp(-hazard))
        )
        return n * np.log1p(odds) - terms.sum()

    return Case(
        f"Cure model, n = {n:,}",
        lambda: survival.cure_model(time, event).log_likelihood,
        [Peer("SciPy's BFGS", lambda: -minimize(loss, np.zeros(3)).fun, close)],
    )


def cases(quick):
    yield _screen(86, 200 if quick else 7129)
    yield _cox(150, 5, False, "efron")
    yield _cox(150, 5, True, "breslow")
    yield _cox(300 if quick else 5000, 20, True, "efron")
    yield _cox(*(100, 11) if quick else (2003, 101), False, "efron")
    for n in [150] if quick else [150, 50_000]:
        yield from _curves(n)
        yield _cure(n)
