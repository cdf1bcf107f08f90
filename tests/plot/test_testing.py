"""The figures of per-gene tests show their results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fastmix import fdr, plot
from fastmix.differential import permutation_test, sam, t_test
from fastmix.survival import cox_screen
from tests.plot.support import legend_texts, marked, rendered_texts, rings


def test_volcano(two, ax):
    result = t_test(two.to_frame(), two.y)
    plot.volcano(result, min_difference=1, n_names=4, ax=ax)
    called = result.called(fdr=0.05, min_difference=1)
    xy = np.c_[result.difference, -np.log10(result.pvalue)]
    assert_allclose(marked(ax, "^"), xy[called & (result.difference > 0)])
    assert_allclose(marked(ax, "v"), xy[called & (result.difference < 0)])
    assert_allclose(marked(ax, "o"), xy[~called])
    best = np.flatnonzero(called)[result.pvalue[called].argsort()[:4]]
    named = {text.get_text(): text.xy for text in ax.texts}
    assert named == {two.feature_names[i]: tuple(xy[i]) for i in best}
    assert all(abs(text.xyann[0]) > np.abs(xy[:, 0]).max() for text in ax.texts)


def test_volcano_of_other_tests(three):
    result = permutation_test(three.X, three.y, n_permutations=50, rng=0)
    called = result.called(fdr=0.05)
    assert_allclose(
        marked(plot.volcano(result), "^")[:, 1], -np.log10(result.pooled_pvalue[called])
    )
    assert legend_texts(plot.volcano(result))[1] == f"Called ({called.sum()})"
    screen = cox_screen(three.X, three.time, three.event)
    assert_allclose(marked(plot.volcano(screen, fdr=0), "o")[:, 0], screen.coef)


def test_infinite_and_missing_statistics(two):
    X = two.X.copy()
    X[:, 0], X[:, 1], X[:, 2] = np.nan, 1, (two.y == "B") + 1e-12 * X[:, 2]
    result = t_test(X, two.y)
    assert result.pvalue[2] == 0
    ax = plot.volcano(result)
    ((x, y),) = rings(ax)
    assert x == pytest.approx(1)
    assert -np.log10(result.pvalue[3:].min()) < y < ax.get_ylim()[1]
    assert sum(len(line.get_xdata()) for line in ax.lines[:3]) == X.shape[1] - 2
    ax = plot.sam(sam(X, two.y, s0=0, n_permutations=20, rng=0))
    assert rings(ax)[0, 1] < ax.get_ylim()[1] < 100


def test_nothing_called_or_tested(two, ax):
    noise = two.X[:, ~two.changed]
    assert "None at FDR 0.001" in legend_texts(plot.volcano(t_test(noise, two.y), fdr=0.001))
    assert "None at FDR 0.001" in legend_texts(plot.sam(sam(noise, two.y, rng=0), fdr=0.001))
    for draw, test in ((plot.volcano, t_test), (plot.sam, sam)):
        ax.clear()
        draw(test(np.ones_like(noise), two.y), ax=ax)
        assert "No gene could be tested" in rendered_texts(ax.figure)


@pytest.mark.parametrize("rule", [{}, {"delta": 0.7}])
def test_sam(two, ax, rule):
    result = sam(two.X, two.y, n_permutations=50, rng=0)
    plot.sam(result, **rule, ax=ax)
    called = result.called(**rule or {"fdr": 0.05})
    xy = np.c_[result.expected, result.statistic]
    assert_allclose(marked(ax, "^"), xy[called & (result.statistic > 0)])
    assert_allclose(marked(ax, "o"), xy[~called])
    delta = np.diff(ax.lines[-2].get_xydata()[0]).item()
    assert np.array_equal(result.called(delta=delta - 1e-12), called)


def test_pvalue_histogram(two, ax):
    p = np.r_[t_test(two.X, two.y).pvalue, 0, 1]
    result = fdr.beta_mixture(np.append(p, np.nan))
    plot.pvalue_histogram(result, bins=20, ax=ax)
    assert_allclose(ax.patches[0].get_data().values, np.histogram(p, 20, (0, 1), density=True)[0])
    x, mixture = ax.lines[0].get_data()
    betas = sum(
        w * stats.beta.pdf(x, *ab) for w, ab in zip(result.weights, result.shapes, strict=True)
    )
    assert_allclose(mixture[x > 1e-3], result.pi0 + betas[x > 1e-3])
    storey = fdr.qvalue(p)
    assert plot.pvalue_histogram(storey).lines[0].get_ydata()[0] == storey.pi0
    assert legend_texts(plot.pvalue_histogram([np.nan])) == ["0 tests"]
    with pytest.raises(ValueError, match="position 1 has 2"):
        plot.pvalue_histogram([0.5, 2])


def test_z_histogram(two, ax):
    z = t_test(two.X, two.y).z
    result = fdr.local_fdr(z=np.r_[z, np.inf, np.nan], null="fitted")
    plot.z_histogram(result, ax=ax)
    (bars, edges, _), (shaded, _, _) = (patch.get_data() for patch in ax.patches)
    assert_allclose(bars * np.diff(edges) * (len(z) + 1), np.histogram(z, edges)[0])
    assert shaded @ np.diff(edges) * (len(z) + 1) == pytest.approx(
        result.called(fdr=0.05).sum() - 1
    )
    x, null = ax.lines[1].get_data()
    assert_allclose(
        null, result.pi0 * stats.norm.pdf(x, result.null_mean, result.null_variance**0.5)
    )
    assert legend_texts(ax)[-1] == "1 test off the axis"


def test_fitted_densities_give_the_likelihood():
    z = np.random.default_rng(0).normal(size=2000) + np.repeat([0, 3, 7], [1690, 300, 10])
    p = stats.norm.sf(z)
    for result, scores in [
        (fdr.local_fdr(z=z, null="fitted"), z),
        (fdr.local_fdr(p), z),
        (fdr.beta_mixture(p), p),
    ]:
        assert np.log(sum(result.density(scores))).sum() == pytest.approx(result.log_likelihood)
        assert np.isnan(result.density([np.nan])).all()


def test_permutation_null(two, three, ax):
    plot.permutation_null(two.X, two.y, statistic="student", n_permutations=30, rng=0, ax=ax)
    (null, edges, _), (observed, _, _) = (patch.get_data() for patch in ax.patches)
    assert_allclose(null, np.diff(stats.t.cdf(edges, 38)) / np.diff(edges), atol=0.04)
    seen = np.histogram(t_test(two.X, two.y, statistic="student").statistic, edges)[0]
    assert_allclose(observed * np.diff(edges) * two.X.shape[1], seen)
    assert_allclose(ax.lines[0].get_ydata(), stats.t.pdf(ax.lines[0].get_xdata(), 38))
    ax = plot.permutation_null(three.X, three.y, n_permutations=3, log=True, rng=0)
    assert (ax.get_yscale(), legend_texts(ax)[1]) == ("log", "F, 2 and 42 df")
