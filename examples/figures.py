"""Write every figure of fastmix.plot to a folder.

python examples/figures.py figures                        # simulated studies
python examples/figures.py figures srbct --survival nki70 --format pdf
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot

from fastmix import datasets, differential, fdr, plot, survival
from fastmix.classify import SVMRFE, ShrunkenCentroidsCV
from fastmix.cluster import EmmixGene, gap_statistic
from fastmix.mixture import GaussianMixture, select_model
from fastmix.preprocess import standardize
from fastmix.validation import selection_curve


def expression(study):
    """Log expression, as a frame of samples x genes."""
    X = study.to_frame()
    if study.is_log:
        return X
    # Some platforms report negative intensities; these are clipped to their noise level.
    return standardize(np.log2(X if (study.X > 0).all() else X.clip(lower=100)), by="samples")


def with_cures(study):
    """A simulation has no long-term survivors, so a third of its patients are made such."""
    is_cured = np.arange(len(study.time)) % 3 == 0
    time = np.where(is_cured, 1.2 * study.time.max(), study.time)
    return replace(study, time=time, event=study.event & ~is_cured)


def testing_figures(X, y):
    """The two largest classes are compared."""
    classes, sizes = np.unique(y, return_counts=True)
    kept = np.isin(y, classes[np.argsort(-sizes)[:2]])
    X, y = X[kept], y[kept]
    tests = differential.moderated_t(X, y)
    return {
        "volcano": partial(plot.volcano, tests),
        "sam": partial(plot.sam, differential.sam(X, y, n_permutations=200, rng=0)),
        "pvalue_histogram": partial(plot.pvalue_histogram, fdr.beta_mixture(tests.pvalue)),
        "z_histogram": partial(plot.z_histogram, fdr.local_fdr(z=tests.z)),
        "permutation_null": partial(plot.permutation_null, X, y, rng=0),
    }


def clustering_figures(X, y):
    emmix = EmmixGene(len(set(y)), random_state=0).fit(X)
    pair = pd.DataFrame(emmix.metagenes_[:, :2], columns=["Metagene 0", "Metagene 1"])
    grid = {"n_components": range(1, 7), "covariance_type": ["full", "tied", "diag"]}
    choice = select_model(GaussianMixture(), pair, grid, rng=0)
    return {
        "heatmap": partial(plot.heatmap, X, y, max_genes=50),
        "pca": partial(plot.pca, X, y),
        "gene_groups": partial(plot.gene_groups, emmix, X, y),
        "metagenes": partial(plot.metagenes, emmix, X, y),
        "mixture_contours": partial(plot.mixture_contours, choice.best, pair),
        "bic_curve": partial(plot.bic_curve, choice),
        "gap_curve": partial(plot.gap_curve, gap_statistic(pair, n_references=20, rng=0)),
    }


def classification_figures(X, y, held_out_X, held_out_y):
    model = ShrunkenCentroidsCV(random_state=0).fit(X, y)
    curve = selection_curve(SVMRFE(), X, y, internal=True, rng=0)
    return {
        "error_curve": partial(plot.error_curve, model),
        "error_curve_by_size": partial(plot.error_curve, curve),
        "centroids": partial(plot.centroids, model),
        "class_probabilities": partial(plot.class_probabilities, model, held_out_X, held_out_y),
    }


def survival_figures(study):
    """Patients are split at the median of the best gene, so the curves' gap is optimistic."""
    X, time, event = standardize(study.to_frame(), by="genes"), study.time, study.event
    screen = survival.cox_screen(X, time, event)
    best = X.iloc[:, np.nanargmin(screen.pvalue)]
    level = np.where(best > best.median(), "high", "low")
    curves = survival.kaplan_meier(time, event, level)
    cure = survival.cure_model(time, event, {"level": level})
    return {
        "kaplan_meier": partial(
            plot.kaplan_meier, curves, cure=cure, cure_covariates={"level": curves.groups}
        ),
        "hazard_ratios": partial(plot.hazard_ratios, screen, max_genes=12),
    }


def all_figures(study, followed):
    """For each figure, a function that draws it and takes `ax=`."""
    X, y = expression(study), study.y
    train, test = (slice(None),) * 2 if study.train is None else (study.train, study.test)
    return {
        **testing_figures(X.iloc[train], y[train]),
        **clustering_figures(X.iloc[train], y[train]),
        **classification_figures(X.iloc[train], y[train], X.iloc[test], y[test]),
        **survival_figures(followed),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("name", nargs="?", choices=["srbct", "colon", "leukemia", "breast"])
    parser.add_argument("--survival", choices=["breast", "lung", "nki70"])
    parser.add_argument("--format", default="png", choices=["png", "pdf", "svg"])
    options = parser.parse_args()
    simulated = with_cures(datasets.simulate_study(120, n_classes=3, effect=3, rng=0))
    study, followed = (
        simulated if name is None else datasets.load(name)
        for name in (options.name, options.survival)
    )
    options.folder.mkdir(parents=True, exist_ok=True)
    for name, draw in all_figures(study, followed).items():
        figure, path = draw().figure, options.folder / f"{name}.{options.format}"
        figure.savefig(path, dpi=300)
        pyplot.close(figure)
        print(path)


if __name__ == "__main__":
    main()
