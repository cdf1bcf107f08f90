"""What holds for every figure."""

import inspect
import io
import pickle
import subprocess
import sys
from functools import partial

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

from examples import figures as example
from fastmix import NotFittedError, datasets, differential, plot, survival
from fastmix.classify import ShrunkenCentroids, ShrunkenCentroidsCV
from fastmix.cluster import EmmixGene, group_genes
from fastmix.mixture import GaussianMixture, select_model
from fastmix.validation import selection_curve
from tests.plot.support import legend_texts, rendered_texts

CLASSES = ["$x$", r"$\foo$ <b>", "_a_b^c"]
GENES = [r"$\bad{$", r"_g\$1", "50% & $5", "$y$", "<i>^_", r"\alpha"]


@pytest.fixture(scope="module")
def drawers(three):
    return example.all_figures(three, example.with_cures(three))


@pytest.fixture(scope="module")
def awkward(three):
    """For each figure that shows the user's text: how to draw it, and the text to expect."""
    three = example.with_cures(three)
    X = three.to_frame().loc[:, three.changed].iloc[:, :6].set_axis(GENES, axis=1)
    X.index = [f"$s_{{{i}$" for i in range(len(X))]
    y = np.array(CLASSES)[np.unique(three.y, return_inverse=True)[1]]
    pair, time, event = y != CLASSES[0], three.time, three.event
    direction = [f"{CLASSES[2]} - {CLASSES[1]}"]
    groups, model = group_genes(X, 2, rng=0), ShrunkenCentroids().fit(X, y)
    choice = select_model(GaussianMixture(), X, {"n_components": [1, 2]}, rng=0)
    curves, cure = survival.kaplan_meier(time, event, y), survival.cure_model(time, event, {"y": y})
    return {
        "heatmap": (
            partial(plot.heatmap, X, {"$t$": y, "_u": pair}),
            [*GENES, *CLASSES, "$t$", "_u", X.index[0]],
        ),
        "pca": (partial(plot.pca, X, y), CLASSES),
        "gene_groups": (partial(plot.gene_groups, groups, X, y), GENES + CLASSES),
        "metagenes": (partial(plot.metagenes, groups, X, y), CLASSES),
        "volcano": (
            partial(plot.volcano, differential.t_test(X[pair], y[pair]), fdr=1),
            GENES + direction,
        ),
        "sam": (partial(plot.sam, differential.sam(X[pair], y[pair], rng=0)), direction),
        "null": (partial(plot.permutation_null, X[pair], y[pair], n_permutations=2), direction),
        "contours": (partial(plot.mixture_contours, choice.best, X, y), GENES[:2] + CLASSES),
        "path": (partial(plot.error_curve, ShrunkenCentroidsCV().fit(X, y)), CLASSES),
        "sizes": (partial(plot.error_curve, selection_curve(model, X, y)), CLASSES),
        "centroids": (partial(plot.centroids, model), GENES + CLASSES),
        "probabilities": (partial(plot.class_probabilities, model, X, y), CLASSES),
        "curves": (
            partial(plot.kaplan_meier, curves, cure=cure, cure_covariates={"y": curves.groups}),
            CLASSES,
        ),
        "cox": (partial(plot.hazard_ratios, survival.cox(X, time, event)), GENES),
        "screen": (partial(plot.hazard_ratios, survival.cox_screen(X, time, event)), GENES),
    }


def test_the_example_has_every_figure(drawers):
    assert {draw.func.__name__ for draw in drawers.values()} == set(plot.__all__)


def test_the_example_writes_files(drawers, monkeypatch, tmp_path):
    monkeypatch.setattr(example, "all_figures", lambda *_: {"gap": drawers["gap_curve"]})
    monkeypatch.setattr(sys, "argv", ["figures.py", str(tmp_path / "new"), "--format", "pdf"])
    example.main()
    assert (tmp_path / "new" / "gap.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("name", plot.__all__)
def test_a_figure_stays_in_its_cell_of_a_grid(drawers, name):
    before = matplotlib.rcParams.copy()
    figure = Figure(figsize=(11, 4.8), dpi=60)
    neighbour, ax = figure.subplots(1, 2)
    assert drawers[name](ax=ax) is ax
    assert inspect.signature(getattr(plot, name)).parameters["ax"].kind.name == "KEYWORD_ONLY"
    assert figure.axes == [neighbour, ax]
    assert matplotlib.rcParams == before
    figure.draw_without_rendering()
    box = ax.get_tightbbox()
    assert figure.bbox.contains(*box.min)
    assert figure.bbox.contains(*box.max)
    assert not box.overlaps(neighbour.bbox)
    assert ax.get_legend() is None or not ax.get_legend().get_window_extent().overlaps(ax.bbox)


@pytest.mark.parametrize("name", ["heatmap", "kaplan_meier", "hazard_ratios"])
@pytest.mark.parametrize(
    ("layout", "crop"), [("constrained", None), ("tight", None), (None, "tight")]
)
def test_saving_clips_nothing(drawers, name, layout, crop):
    figure, file = Figure(figsize=(6, 5), layout=layout), io.BytesIO()
    ax = drawers[name](ax=figure.subplots())
    title = ax.set_title("Title")
    figure.savefig(file, dpi=60, bbox_inches=crop)
    pixels = imread(io.BytesIO(file.getvalue()))
    assert pixels.min() < 0.2
    assert pixels[[0, -1]].min() == pixels[:, [0, -1]].min() == 1
    assert not any(title.get_window_extent().overlaps(child.bbox) for child in ax.child_axes)


def test_the_users_text_is_drawn_as_given(awkward):
    for name, (draw, expected) in awkward.items():
        ax = draw(ax=Figure(figsize=(8, 6), dpi=40).subplots())
        ax.tick_params(reset=True, labelright=True)  # as moving a spine does
        shown = "\n".join(rendered_texts(ax.figure))
        assert [text for text in expected if text not in shown] == [], name


def test_text_is_literal_with_maths_turned_off(awkward, ax):
    with matplotlib.rc_context({"text.parse_math": False}):
        assert set(GENES) <= set(rendered_texts(awkward["cox"][0](ax=ax).figure))


def test_many_classes_stay_distinct(ax):
    X = np.random.default_rng(0).normal(size=(72, 3))
    plot.pca(X, [f"A rather long class {k % 35}" for k in range(72)], ax=ax)
    assert len({(line.get_color(), line.get_marker()) for line in ax.lines}) == 35
    assert len(legend_texts(ax)) == 35
    ax.figure.draw_without_rendering()
    assert ax.figure.bbox.contains(*ax.get_legend().get_window_extent().max)
    with pytest.raises(ValueError, match="classes has 36 groups"):
        plot.pca(X, np.arange(72) % 36)


def test_clearing_the_axes_gives_the_room_back(drawers, ax):
    whole = ax.get_position().bounds
    drawers["kaplan_meier"](ax=ax).figure.draw_without_rendering()
    assert ax.get_position().height < whole[3]
    ax.clear()
    ax.figure.draw_without_rendering()
    assert ax.get_position().bounds == pytest.approx(whole)


def test_an_inset_of_a_subfigure_can_be_drawn_on_and_pickled(drawers):
    host = Figure(figsize=(14, 6), dpi=40).subfigures(1, 2)[1].subplots()
    drawers["centroids"](ax=host.inset_axes((0.2, 0.1, 0.8, 0.9)))
    copy = pickle.loads(pickle.dumps(host))
    copy.get_figure(root=True).draw_without_rendering()
    assert copy.bbox.contains(*copy.child_axes[0].get_tightbbox().min)


def test_a_dense_figure_makes_a_small_pdf(ax):
    study, file = datasets.simulate_study(10, 30_000, rng=0), io.BytesIO()
    plot.volcano(differential.t_test(study.X, study.y), ax=ax).figure.savefig(file, format="pdf")
    assert len(file.getvalue()) < 60_000


def test_wrong_types_are_named(drawers):
    for name in set(plot.__all__) - {"heatmap", "pca", "permutation_null"}:
        with pytest.raises(TypeError, match=r"must be .*; got dict"):
            drawers[name].func({}, *drawers[name].args[1:])
    with pytest.raises(TypeError, match="ax must be one matplotlib Axes"):
        drawers["pca"](ax=Figure().subplots(1, 2))


def test_unfitted_estimators_are_refused(three):
    for draw, *arguments in [
        (plot.centroids, ShrunkenCentroids()),
        (plot.error_curve, ShrunkenCentroidsCV()),
        (plot.class_probabilities, ShrunkenCentroids(), three.X),
        (plot.gene_groups, EmmixGene(), three.X),
        (plot.metagenes, EmmixGene(), three.X),
        (plot.mixture_contours, GaussianMixture(), three.X),
    ]:
        with pytest.raises(NotFittedError):
            draw(*arguments)
    assert not matplotlib.pyplot.get_fignums()


def test_the_import_error_says_what_to_install():
    code = "import sys; sys.modules['matplotlib'] = None; import fastmix.plot"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: fastmix.plot needs matplotlib: pip install matplotlib" in run.stderr
