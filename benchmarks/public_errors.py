"""Honest errors on the public studies. Run with `python -m benchmarks.public_errors`."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from fastmix import datasets
from fastmix.classify import (
    SVMRFE,
    FisherDiscriminant,
    ShrunkenCentroidsCV,
    SupportVectorClassifier,
    WeightedVote,
)
from fastmix.validation import estimate_error

CLASSIFIERS = {
    "Shrunken centroids": ShrunkenCentroidsCV(),
    "SVM": SupportVectorClassifier(),
    "SVM-RFE, 64 genes": SVMRFE(64),
    "Fisher, all genes": FisherDiscriminant(),
    "Fisher, 8 genes": FisherDiscriminant(8),
    "Vote, 50 genes": WeightedVote(),
    "PCA and network": make_pipeline(
        PCA(10, whiten=True), MLPClassifier(10, solver="lbfgs", alpha=1, max_iter=2000)
    ),
}


def prepared(name):
    study = datasets.load(name)
    X = study.X if study.is_log else np.log(study.X.clip(100 if name == "leukemia" else 0))
    kept = study.y.astype(str) != "non-SRBCT"
    return ((X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True))[kept], study.y[kept]


def main():
    print("| Study | Majority |", " | ".join(CLASSIFIERS), "|\n|" + "---|" * (2 + len(CLASSIFIERS)))
    for name in ("srbct", "leukemia", "colon", "brca", "breast"):
        (X, y), cells = prepared(name), []
        for label, model in CLASSIFIERS.items():
            if label.startswith("Vote" if name == "srbct" else "PCA"):
                cells.append("")
                continue
            result = estimate_error(model, X, y, n_repeats=10, rng=0)
            cells.append("{:.0%} ({:.0%} to {:.0%})".format(result.error, *result.interval))
        print(f"| {name} | {result.majority_error:.0%} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
