"""Selection bias, after Ambroise and McLachlan (2002).

Genes that are chosen on all samples make cross-validation look near perfect, even for shuffled
labels. Downloads the colon and breast studies.
"""

import numpy as np
import pandas as pd

from fastmix import datasets
from fastmix.classify import SVMRFE, FisherDiscriminant
from fastmix.validation import selection_curve

N_SHUFFLES = 20


def standardised(X, axis):
    return (X - X.mean(axis, keepdims=True)) / X.std(axis, ddof=1, keepdims=True)


def curves(selector, X, y, **options):
    curve = selection_curve(selector, X, y, internal=True, **options)
    return curve.to_frame()[["internal", "external"]]


def colon():
    study, rng = datasets.load("colon"), np.random.default_rng(0)
    X = standardised(standardised(np.log(study.X), 1), 0)
    for name, selector in {"SVM-RFE": SVMRFE(), "Fisher, forward": FisherDiscriminant(32)}.items():
        real = curves(selector, X, study.y, n_repeats=10, rng=rng)
        shuffled = sum(
            curves(selector, X, rng.permutation(study.y), rng=rng) for _ in range(N_SHUFFLES)
        )
        print(f"\nColon, {name}: 10-fold cross-validated error")
        print(pd.concat({"real labels": real, "shuffled": shuffled / N_SHUFFLES}, axis=1).round(3))


def breast():
    """External cross-validation cannot undo a list that has already seen every label."""
    study = datasets.load("breast")
    X, options = standardised(study.X, 0), {"sizes": [70, 32, 16, 8], "n_repeats": 10, "rng": 0}
    top = np.argsort(-np.abs((study.y - study.y.mean()) @ X))[:70]
    starts = {"from all genes": X, "from the top 70 of all samples": X[:, top]}
    errors = {
        name: selection_curve(SVMRFE(), genes, study.y, **options).to_frame().external
        for name, genes in starts.items()
    }
    print("\nBreast, SVM-RFE: external cross-validated error")
    print(pd.DataFrame(errors).round(3))


if __name__ == "__main__":
    colon()
    breast()
