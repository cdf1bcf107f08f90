"""Analyse one study: the genes that differ, the sample clusters, and a classifier.

python examples/study.py            # a simulated study
python examples/study.py srbct      # or colon, leukemia, brca, breast
"""

import argparse

import numpy as np
import pandas as pd

import fastmix
from fastmix import datasets
from fastmix.classify import ShrunkenCentroids, ShrunkenCentroidsCV
from fastmix.differential import permutation_test
from fastmix.mixture import FactorMixture

N_CLUSTERING_GENES = 100
PUBLISHED_THRESHOLDS = {"srbct": 4.34}  # Tibshirani, Hastie, Narasimhan and Chu 2002


def expression(study):
    """Log expression, as a frame of samples x genes."""
    X = study.to_frame()
    if study.is_log:
        return X
    # Some platforms report negative intensities; these are clipped to their noise level.
    X = np.log2(X if (study.X > 0).all() else X.clip(lower=100))
    return X.sub(X.mean(axis=1), axis=0).div(X.std(axis=1), axis=0)


def find_genes(X, y):
    result = permutation_test(X, y, rng=0)
    print(f"\n== Genes that differ ({result.test}, {result.direction}) ==")
    print(
        f"{result.called(fdr=0.05).sum()} of {X.shape[1]} at FDR 0.05, and "
        f"{(result.maxt_pvalue <= 0.05).sum()} at family-wise error 0.05, "
        f"from {result.n_permutations} permutations."
    )
    table = result.to_frame().sort_values("statistic", key=abs, ascending=False)
    print(table[["difference", "statistic", "pooled_pvalue", "maxt_pvalue"]].head(8).to_string())


def cluster_samples(X, y):
    """The labels choose neither the genes nor the clusters, only how many clusters there are."""
    varied = X.iloc[:, np.argsort(-X.var().to_numpy())[:N_CLUSTERING_GENES]]
    model = FactorMixture(y.nunique(), n_factors=2, n_init=50, random_state=0).fit(varied)
    print(f"\n== Sample clusters (factor analyzers on the {varied.shape[1]} most varied genes) ==")
    print(f"Log-likelihood {model.log_likelihood_:.1f}, BIC {model.bic():.1f}.")
    print(pd.crosstab(y.rename("class"), pd.Series(model.predict(varied), y.index, name="cluster")))


def classify(X, y, held_out_X, held_out_y, published):
    model = ShrunkenCentroidsCV(random_state=0).fit(X, y)
    print("\n== Classifier (nearest shrunken centroids) ==")
    print(f"Least 10-fold cross-validated error on the path: {model.cv_error_.min():.3f}.")
    models = {f"Cross-validated threshold {model.threshold_:.2f}": model}
    if published:
        models[f"Published threshold {published}"] = ShrunkenCentroids(published).fit(X, y)
    for name, fit in models.items():
        errors = f"{np.sum(fit.predict(X) != y)}/{len(y)} training errors"
        if len(held_out_y):
            wrong = np.sum(fit.predict(held_out_X) != held_out_y)
            errors += f", {wrong}/{len(held_out_y)} test errors"
        print(f"{name}: {fit.support_.sum()} genes, {errors}.")
    print(model.gene_table().head(8).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "name", nargs="?", default="simulated", choices=["simulated", *datasets.NAMES]
    )
    name = parser.parse_args().name
    study = (
        datasets.load(name) if name != "simulated" else datasets.simulate_study(effect=2.5, rng=0)
    )
    pd.options.display.float_format = "{:.3g}".format
    fastmix.show_config()
    print(f"\n{study}")

    X = expression(study)
    y = pd.Series(
        study.y if study.y is not None else np.where(study.event, "event", "censored"), X.index
    )
    if study.y is None:
        print("This study has no classes, so patients are labelled by whether an event was seen.")
    trains = (
        np.ones(len(y), bool) if study.train is None else np.isin(np.arange(len(y)), study.train)
    )
    tests = ~trains & y.isin(y[trains])  # srbct's test rows include other kinds of tumour
    find_genes(X[trains], y[trains])
    cluster_samples(X[trains], y[trains])
    classify(X[trains], y[trains], X[tests], y[tests], PUBLISHED_THRESHOLDS.get(name))


if __name__ == "__main__":
    main()
