import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from fastmix.fdr import beta_mixture, local_fdr


def scores(n, *components, seed=0):
    """Each component is (share, mean, standard deviation)."""
    rng = np.random.default_rng(seed)
    return np.concatenate(
        [rng.normal(mean, sd, round(share * n)) for share, mean, sd in components]
    )


@pytest.mark.kernel
@pytest.mark.parametrize("n", [700, 5001])
def test_normal_fit_is_the_maximum_likelihood_one(n):
    z = scores(n, (0.7, 0, 1), (0.3, 2, 0.7)).clip(-4, 4)

    def parts(theta):
        return theta[0] * stats.norm.pdf(z), (1 - theta[0]) * stats.norm.pdf(
            z, theta[1], theta[2] ** 0.5
        )

    best = optimize.minimize(
        lambda t: -np.log(sum(parts(t))).sum(), [0.7, 2, 0.5], method="Nelder-Mead"
    )
    result = local_fdr(stats.norm.sf(z))
    fitted = [result.pi0, *result.means, *result.variances]
    assert_allclose(fitted, best.x, atol=2e-3)
    assert result.log_likelihood == pytest.approx(-best.fun, abs=1e-3)
    rising = z < 3
    assert_allclose(result.lfdr[rising], (parts(fitted)[0] / sum(parts(fitted)))[rising], atol=1e-9)
    null_tail = result.pi0 * stats.norm.sf(z)
    other_tail = (1 - result.pi0) * stats.norm.sf(z, fitted[1], fitted[2] ** 0.5)
    assert_allclose(result.tail_fdr, null_tail / (null_tail + other_tail))


@pytest.mark.kernel
def test_beta_fit_is_the_maximum_likelihood_one():
    rng = np.random.default_rng(0)
    p = np.r_[rng.random(2100), rng.beta(0.6, 9, 900)].clip(1e-5)

    def density(theta):
        return theta[0] + (1 - theta[0]) * stats.beta.pdf(p, *theta[1:])

    best = optimize.minimize(
        lambda t: -np.log(density(t)).sum(), [0.7, 0.6, 9], method="Nelder-Mead"
    )
    result = beta_mixture(p)
    fitted = [result.pi0, *result.shapes[0]]
    assert result.n_components == 2
    assert_allclose(fitted, best.x, rtol=3e-3)
    assert_allclose(result.lfdr, result.pi0 / density(fitted))
    assert beta_mixture(p, criterion="bootstrap", n_bootstrap=19, rng=0).n_components == 2


@pytest.mark.parametrize("method", [local_fdr, beta_mixture])
def test_uniform_pvalues_call_nothing_but_a_lone_strong_gene(method):
    p = np.random.default_rng(0).random(3000)
    result = method(p)
    assert result.pi0 == 1
    assert not result.called(fdr=0.5).any()
    for strong in (1e-10, 0):
        assert method(np.r_[strong, p]).called(fdr=0.05).nonzero()[0].tolist() == [0]


def test_a_wide_f1_never_calls_a_large_pvalue():
    z = scores(5000, (0.7, 0, 1), (0.3, 1.5, 2.5))
    result = local_fdr(stats.norm.sf(z))
    assert result.variances[0] > 2
    assert (np.diff(result.lfdr[np.argsort(z)]) <= 0).all()


def test_signed_scores_get_a_component_on_each_side():
    z = scores(20_000, (0.8, 0, 1), (0.15, 3, 1), (0.05, -3.5, 1))
    result = local_fdr(z=np.r_[z, np.inf, -np.inf])
    assert_allclose([result.pi0, *result.weights], [0.8, 0.15, 0.05], atol=0.02)
    assert_allclose(result.means, [3, -3.5], atol=0.2)
    assert result.called(fdr=0.05)[-2:].all()


def test_a_fitted_null():
    z = scores(20_000, (0.9, 0.4, 1.3), (0.1, 5, 1))
    result = local_fdr(stats.norm.sf(z), null="fitted")
    assert_allclose(
        [result.pi0, result.null_mean, result.null_variance], [0.9, 0.4, 1.69], atol=0.05
    )


def test_two_components_with_a_common_variance():
    z = scores(30_000, (0.7, 0, 1), (0.2, 2, 0.7), (0.1, 4, 0.7))
    result = local_fdr(stats.norm.sf(z), n_components=2, variance="common")
    assert_allclose(result.means, [2, 4], atol=0.1)
    assert result.variances[0] == result.variances[1] == pytest.approx(0.49, abs=0.08)


def test_error_rates_estimate_the_true_ones():
    z, is_null = scores(40_000, (0.8, 0, 1), (0.2, 2.5, 1)), np.arange(40_000) < 32_000
    result = local_fdr(stats.norm.sf(z))
    rates, called = result.error_rates(lfdr=0.3), result.called(lfdr=0.3)
    true = [is_null[called], ~is_null[~called], called[is_null], ~called[~is_null]]
    assert_allclose(
        [rates.fdr, rates.fndr, rates.fpr, rates.fnr], [x.mean() for x in true], atol=0.02
    )
    loss = 0.7 * (called & is_null) + 0.3 * (~called & ~is_null)
    assert rates.risk == pytest.approx(loss.mean(), abs=0.003)
    assert rates.to_frame().loc[0.3, "n_called"] == called.sum()
    c0 = result.threshold(fdr=0.1)
    assert 0.09 < result.error_rates(lfdr=c0).fdr <= 0.1
    assert_array_equal(result.called(fdr=0.1), result.called(lfdr=c0))


@pytest.mark.parametrize("method", [local_fdr, beta_mixture])
@pytest.mark.parametrize(
    "p", [[], [np.nan], [0.5], [0, 0], [1, 1], [0, 1], [0.3] * 2000, [1e-9] * 2000]
)
def test_degenerate_lists(method, p):
    with pytest.warns(UserWarning, match="too few"):
        result = method(p)
    assert not result.called(lfdr=0.5)[np.array(p) > 0.01].any()
    assert 0 <= result.pi0 <= 1
    assert_array_equal((result.lfdr >= 0) & (result.lfdr <= 1), ~np.isnan(p))
    assert_array_equal(result.called(fdr=0.05), np.array(p) < 0.01)
