"""The survival figures show their results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmix import ConvergenceWarning, plot, survival
from tests.plot.support import legend_texts, marked, rendered_texts, tick_texts


def test_curves_and_numbers_at_risk(three, ax):
    result = survival.cluster_prognosis(three.y, three.time, three.event)
    plot.kaplan_meier(result, times=[0, 2, 5], ax=ax)
    steps = [line for line in ax.lines if line.get_drawstyle() == "steps-post"]
    for line, curve in zip(steps, result.curves.curves, strict=True):
        assert_allclose(line.get_xydata(), np.c_[np.r_[0, curve.time], np.r_[1, curve.survival]])
    assert_allclose(np.sort(marked(ax, "|")[:, 0]), np.unique(three.time[~three.event]))
    table = [(text.xy[0], int(text.get_text())) for text in ax.texts if text.get_text().isdigit()]
    assert table == [(t, np.sum(three.time[three.y == g] >= t)) for g in "ABC" for t in (0, 2, 5)]
    assert float(legend_texts(ax)[-1].split()[-1]) == pytest.approx(result.logrank.pvalue, rel=0.05)


def test_a_band_lasts_until_the_curve_reaches_zero(ax):
    plot.kaplan_meier(survival.kaplan_meier([1, 2, 3], [1, 1, 1]), ax=ax)
    assert ax.collections[0].get_paths()[0].contains_point((2.9, 0.4))


def test_cure_curves(ax):
    time, arm = np.r_[1:6, 10, 10, 10, 2:5, [10] * 5], np.repeat(["a", "b"], 8)
    curves = survival.kaplan_meier(time, time < 10, arm)
    cure = survival.cure_model(time, time < 10, {"arm": arm})
    plot.kaplan_meier(curves, cure=cure, cure_covariates={"arm": curves.groups}, ax=ax)
    x, y = ax.lines[-1].get_data()
    assert_allclose(y, cure.predict_survival(x, {"arm": ["b"]})[0])
    assert legend_texts(ax)[-1] == f"b, model: {cure.predict_cure({'arm': ['b']})[0]:.0%} cured"
    apart = [survival.cure_model(time[arm == a], time[arm == a] < 10) for a in "ab"]
    assert_allclose(
        plot.kaplan_meier(curves, cure=apart).lines[-2].get_ydata(), apart[0].predict_survival(x)[0]
    )
    with pytest.raises(ValueError, match="Give cure_covariates"):
        plot.kaplan_meier(curves, cure=cure)
    with pytest.raises(ValueError, match="16 curves, but there are 2 groups"):
        plot.kaplan_meier(curves, cure=cure, cure_covariates={"arm": arm})


def test_hazard_ratios(three, ax):
    result = survival.cox({"class": three.y, "gene": three.X[:, 0]}, three.time, three.event)
    plot.hazard_ratios(result, level=0.9, ax=ax)
    assert tick_texts(ax.yaxis) == ["class[B]", "class[C]", "gene"]
    assert_allclose(marked(ax, "s"), np.c_[result.hazard_ratio, range(3)])
    lower, upper = result.confidence_interval(0.9)
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], np.c_[lower, upper])
    assert (
        ax.texts[2].get_text() == f"{result.hazard_ratio[2]:.2f} ({lower[2]:.2f} to {upper[2]:.2f})"
    )


def test_infinite_and_untested_ratios(three, ax):
    X = np.c_[three.X[:, 0], -three.time, np.ones(45)]
    screen = survival.cox_screen(X, three.time, three.event)
    plot.hazard_ratios(screen, ax=ax)
    assert tick_texts(ax.yaxis) == ["1", "0"]
    assert_allclose(marked(ax, ">"), [[ax.get_xlim()[1], 0]])
    assert_allclose(marked(ax, "s"), [[screen.hazard_ratio[0], 1]])
    with pytest.warns(ConvergenceWarning):
        fit = survival.cox({"early": three.time < np.median(three.time)}, three.time, three.event)
    assert "not estimable" in rendered_texts(plot.hazard_ratios(fit).figure)
    nothing = survival.cox_screen(X[:, 2:], three.time, three.event)
    assert "No hazard ratios" in rendered_texts(plot.hazard_ratios(nothing).figure)
