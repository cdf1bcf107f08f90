import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri
from sklearn import mixture
from sklearn.base import clone

from fastmix import CollapseWarning, ConvergenceWarning
from fastmix.mixture import FactorMixture, GaussianMixture, StudentMixture
from fastmix.mixture._covariance import COVARIANCE_TYPES
from tests.reference import mixtures as reference
from tests.support import disguises, same_partition, standardised

MODELS = [GaussianMixture(3, covariance_type=kind, random_state=0) for kind in COVARIANCE_TYPES]
MODELS += [FactorMixture(3, 1, uniqueness=kind, random_state=0) for kind in ("shared", "separate")]
MODELS += [
    StudentMixture(3, random_state=0),
    StudentMixture(3, "shared", covariance_type="tied", random_state=0),
    StudentMixture(3, 5, covariance_type="diag", random_state=0),
    FactorMixture(3, 1, df="separate", random_state=0),
    FactorMixture(3, 2, loadings="common", random_state=0),
    FactorMixture(3, 2, loadings="common", df="shared", random_state=0),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)
unconverged = pytest.mark.filterwarnings("ignore:EM did not converge")


def clusters(n=300, d=6, apart=2.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % 3
    X = rng.normal(0, apart, (3, d))[labels] + rng.normal(size=(n, d)) + rng.normal(size=(n, 1))
    return X, labels


def fitted(model, X, sample_weight=None, **options):
    return clone(model).set_params(**options).fit(X, sample_weight=sample_weight)


def is_spherical(model):
    return "spherical" in getattr(model, "covariance_type", "")


@every_model
@pytest.mark.parametrize("accelerate", [False, True])
@unconverged
def test_the_likelihood_never_falls_and_stopping_leaves_little(model, accelerate):
    if getattr(model, "loadings", None) == "common" and not accelerate:
        pytest.skip("plain EM needs over 10,000 steps where a factor covariance is singular")
    X = clusters(2000, apart=0.8)[0]
    fit = fitted(model, X, accelerate=accelerate)
    assert fit.converged_
    assert len(fit.trace_) == fit.n_iter_
    assert np.diff(fit.trace_).min() > -1e-8
    assert fit.trace_[-1] == fit.log_likelihood_ == pytest.approx(fit.score(X) * len(X))
    reached = fit.log_likelihood_
    assert (
        fit.set_params(warm_start=True, tol=0, max_iter=500).fit(X).log_likelihood_ < reached + 0.01
    )


@every_model
def test_units_change_nothing(model):
    X = clusters()[0]
    plain = fitted(model, X)
    for scale in (1e-120, 1e120, 1 if is_spherical(model) else np.logspace(-9, 9, 6)):
        assert_allclose(
            fitted(model, X * scale).predict_proba(X * scale), plain.predict_proba(X), atol=1e-3
        )
    shifted = fitted(model, X + 1e8)
    assert_allclose(shifted.means_ - 1e8, plain.means_, atol=1e-3)
    assert shifted.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-3)


@every_model
@unconverged
def test_weights_are_repeated_rows_and_order_changes_nothing(model):
    (X, labels), steps = clusters(), {"tol": 0, "max_iter": 5, "accelerate": False}
    counts = np.random.default_rng(0).integers(4, size=len(X))
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(len(X)), counts))
    weighted = fitted(model, X, counts, labels_init=labels, **steps)
    repeated = fitted(model, X[rows], labels_init=labels[rows], **steps)
    assert_allclose(weighted.means_, repeated.means_, atol=1e-9)
    assert_allclose(
        [weighted.bic(), weighted.icl()], [repeated.bic(X[rows]), repeated.icl(X[rows])]
    )
    tiny = fitted(model, X, counts * 1e-50, labels_init=labels, **steps)
    assert_allclose(tiny.means_, weighted.means_, atol=1e-9)


@pytest.mark.kernel
@every_model
@pytest.mark.parametrize(("n", "d", "n_init"), [(30_000, 6, 1), (900, 60, 1), (300, 6, 5)])
def test_threads_change_no_bit(model, n, d, n_init):
    X = clusters(n, d)[0]
    one, two = (fitted(model, X, n_threads=k, n_init=n_init) for k in (1, 2))
    assert_array_equal(one.trace_, two.trace_)
    assert_array_equal(one.predict_proba(X), two.predict_proba(X))


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("model", "d"), [(MODELS[0], 9), (MODELS[2], 67), (MODELS[6], 9), (MODELS[6], 272)]
)
def test_any_form_of_the_data_gives_the_same_bits(model, d, tmp_path):
    X = (clusters(150, d)[0] * 4 + 50).round()
    for other in disguises(X, tmp_path):
        assert_array_equal(
            fitted(model, other).score_samples(other), fitted(model, X).score_samples(X)
        )


@every_model
def test_constant_and_duplicate_features_do_not_spoil_a_fit(model):
    X, labels = clusters(apart=6)
    extra = [np.full(len(X), 0.1), np.zeros(len(X))]
    if isinstance(model, GaussianMixture):
        extra += [X[:, 0], X[:, 1] - 3 * X[:, 2]]
    padded = np.column_stack([*extra[:3], X, *extra[3:]])
    fit = fitted(model, padded)
    assert fit.converged_
    assert not fit.collapsed_
    assert same_partition(fit.predict(padded), labels)
    assert fit.score(padded) * len(X) == pytest.approx(fit.log_likelihood_)
    if not is_spherical(model):
        assert_allclose(
            fit.predict_proba(padded + 1e3 * np.eye(padded.shape[1])[0]), fit.predict_proba(padded)
        )


@every_model
def test_samples_have_the_fitted_moments(model):
    fit = fitted(model, clusters()[0])
    X, labels = fit.sample(60_000)
    if isinstance(fit, FactorMixture):
        covariances = reference.factor_covariances(fit.loadings_, fit.uniquenesses_)
    else:
        covariances = reference.dense(fit.covariances_, fit.covariance_type, 3, 6)
    if getattr(fit, "df_", None) is not None:
        covariances = covariances * (fit.df_ / (fit.df_ - 2))[:, None, None]
    for found, wanted in zip(
        reference.m_step(X, np.eye(3)[labels], "full"),
        (fit.weights_, fit.means_, covariances),
        strict=True,
    ):
        assert_allclose(found, wanted, atol=0.1, rtol=0.03)


@pytest.mark.parametrize(
    ("model", "count"),
    list(zip(MODELS, [83, 41, 38, 26, 23, 21, 44, 56, 86, 42, 38, 47, 35, 36], strict=True)),
    ids=repr,
)
def test_parameter_counts(model, count):
    X = clusters()[0]
    fit = fitted(model, X)
    assert fit.aic(X) + 2 * fit.log_likelihood_ == pytest.approx(2 * count)
    assert fit.bic(X) + 2 * fit.log_likelihood_ == pytest.approx(np.log(300) * count)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_numbers_mean_what_they_do_in_scikit_learn(kind):
    X = clusters(apart=1)[0]
    start = mixture.GaussianMixture(3, covariance_type=kind, tol=9, random_state=0).fit(X)
    options = {"covariance_type": kind, "tol": 1e-5, "reg_covar": 0.01, "max_iter": 500}
    options |= {
        f"{name}_init": getattr(start, f"{name}_") for name in ("weights", "means", "precisions")
    }
    ours = GaussianMixture(3, accelerate=False, **options).fit(X)
    theirs = mixture.GaussianMixture(3, **options).fit(X)
    for name in (
        "n_iter_",
        "lower_bound_",
        "lower_bounds_",
        "means_",
        "covariances_",
        "precisions_cholesky_",
    ):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    assembled = GaussianMixture(3, covariance_type=kind)
    for name in ("weights_", "means_", "precisions_cholesky_"):
        setattr(assembled, name, getattr(theirs, name))
    assert assembled.bic(X) == pytest.approx(theirs.bic(X))


def test_an_unconverged_fit_says_so():
    with pytest.warns(ConvergenceWarning, match="7 iterations") as caught:
        fit = GaussianMixture(3, tol=0, max_iter=7, accelerate=False).fit(clusters()[0])
    assert (fit.converged_, fit.n_iter_, caught[0].filename) == (False, 7, __file__)


def column(*values):
    return np.concatenate([np.atleast_1d(value) for value in values])[:, None]


def quantiles(n):
    return ndtri((np.arange(n) + 0.5) / n)


@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
def test_variances_at_awkward_scales(kind):
    model = partial(GaussianMixture, covariance_type=kind, random_state=0)
    assert_allclose(model().fit(np.float32(column(20000, 20001, 20002, 20003))).covariances_, 1.25)
    assert_allclose(model().fit(column(0, 1, 2, 3) * 1e-5).covariances_, 1.25e-10)
    X = np.random.default_rng(0).normal(size=(2000, 2)) + 1e5 * (np.arange(2000) % 2)[:, None]
    fit = model(2).fit(X)
    assert_allclose(reference.dense(fit.covariances_, kind, 2, 2), [np.eye(2)] * 2, atol=0.1)
    assert not fit.collapsed_


@pytest.mark.parametrize("seed", range(5))
def test_default_stopping_reaches_a_flat_optimum(seed):
    X = column(quantiles(160), 2 + quantiles(40))
    fit = GaussianMixture(2, covariance_type="tied", random_state=seed).fit(X)
    assert fit.weights_.max() == pytest.approx(0.79, abs=0.01)


def test_a_collapse_is_finite_and_flagged():
    X = column(0, 0, 0, 0, 1, 2, 3, 4)
    with pytest.warns(CollapseWarning):
        fit = GaussianMixture(2, random_state=0).fit(X)
    assert fit.collapsed_
    assert np.isfinite(fit.score_samples(X)).all()


def test_a_collapsed_start_loses_to_a_sound_one():
    X = column(quantiles(60), 5 + quantiles(60), [12, 12])
    with pytest.warns(CollapseWarning):
        collapsed = GaussianMixture(2, labels_init=X[:, 0] == 12).fit(X)
    fit = GaussianMixture(2, n_init=30, init_params="random_from_data", random_state=0).fit(X)
    assert not fit.collapsed_
    assert fit.log_likelihood_ < collapsed.log_likelihood_


@pytest.mark.parametrize(("uniqueness", "least"), [("shared", -5985), ("separate", -5885)])
@pytest.mark.parametrize("seed", range(3))
def test_colon_factor_analyzers(public, uniqueness, least, seed):
    X = standardised(np.log(public("colon").X), 1, 0)[:, :100]
    fit = FactorMixture(2, 3, uniqueness=uniqueness, n_init=50, random_state=seed).fit(X)
    assert fit.log_likelihood_ >= least
    assert not fit.collapsed_


@unconverged
@pytest.mark.parametrize(
    ("model", "shape", "megabytes"),
    [
        (FactorMixture(2, 2), (10, 20_000), 16),
        (FactorMixture(8, 2, max_iter=3), (200_000, 10), 4),
        (GaussianMixture(8, max_iter=3), (200_000, 10), 4),
    ],
)
def test_memory_holds_no_copy_and_no_large_matrix(model, shape, megabytes):
    X = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    tracemalloc.start()
    score = fitted(model, X, random_state=0, n_threads=1).score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(score)
    assert peak < megabytes * 1e6


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (GaussianMixture(2), np.arange(60.0)[:, None] * np.ones(50_000), "FactorMixture"),
        (GaussianMixture(2, reg_covar=1), np.eye(3, 10**6), "would need.*FactorMixture"),
        (GaussianMixture(3), column(0, 0, 1, 1), "more than the 2 distinct"),
        (GaussianMixture(3, init_params="random"), column(0, 0, 1, 1), "more than the 2 distinct"),
        (GaussianMixture(5), column(0, 1, 2), "n_samples=3"),
        (GaussianMixture(), column(0, 1, 2) * 1e200, "Rescale"),
        (GaussianMixture(), column(0, 1, 2) * 1e-200, "Rescale"),
        (GaussianMixture(covariance_type="x"), column(0, 1), "covariance_type must be"),
        (GaussianMixture(tol=-1), column(0, 1), "tol must be"),
        (GaussianMixture(means_init=[0, 1]), column(0, 1), r"means_init .* shape \(1, 1\)"),
        (GaussianMixture(weights_init=[2]), column(0, 1), "sum to 1"),
        (GaussianMixture(precisions_init=[[[-1]]]), column(0, 1), "positive definite"),
        (GaussianMixture(labels_init=[0, 1]), column(0, 1), "2 distinct labels"),
        (FactorMixture(1, 3), np.eye(9, 3), "less than X's n_features=3"),
        (FactorMixture(2, 4), np.eye(9, 30), "at least 11 samples"),
    ],
)
def test_impossible_requests_are_refused(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


@pytest.mark.parametrize("weights", [[1, -1, 1], [0, 0, 0], [1, np.nan, 1], [1, 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        GaussianMixture().fit(column(0, 1, 2), sample_weight=weights)


@pytest.mark.kernel
@pytest.mark.parametrize("size", [12, 30])
def test_a_singular_covariance_is_a_collapse_however_it_rounds(size):
    for seed in range(40):
        X = np.random.default_rng(seed).normal(size=(size + 1, size))
        assert not GaussianMixture().fit(X).collapsed_
        with pytest.warns(CollapseWarning):
            GaussianMixture().fit(X[1:])
