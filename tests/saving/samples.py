"""One model of each kind. `python -m tests.saving.samples` writes the current format's files."""

from pathlib import Path

import numpy as np
import pandas as pd

import fastmix
from fastmix import classify, cluster, mixture, preprocess, survival
from fastmix._saving._files import FORMAT_VERSION

# No random stream, which a later NumPy might change.
_ROWS, _COLUMNS = np.arange(36)[:, None], np.arange(6)
Y = np.array(["wt", "ko"])[_ROWS[:, 0] % 2]
X = pd.DataFrame(
    20
    + np.sin(_ROWS**2 * (1 + _COLUMNS) + _COLUMNS)
    + np.cos(3 * _ROWS**2)
    + (_ROWS % 2) * (9 - _COLUMNS),
    columns=["TP53", "µ-globin", "<b>", "a b", "1", "nan"],
)
FOLLOW_UP = np.column_stack([40 - X["TP53"], _ROWS % 3 > 0])
METHODS = ("predict", "predict_proba", "decision_function", "score_samples", "transform")


def fitted_models():
    models = {
        "ShrunkenCentroids": classify.ShrunkenCentroids(1.0, priors={"wt": 0.3, "ko": 0.7}),
        "ShrunkenCentroidsCV": classify.ShrunkenCentroidsCV(5, 3, random_state=0),
        "SupportVectorClassifier": classify.SupportVectorClassifier(class_weight="balanced"),
        "SupportVectorClassifier-rbf": classify.SupportVectorClassifier(kernel="rbf"),
        "SVMRFE": classify.SVMRFE(2, schedule=[4, 3]),
        "FisherDiscriminant": classify.FisherDiscriminant(2),
        "WeightedVote": classify.WeightedVote(4),
        "KMeans": cluster.KMeans(2, random_state=np.random.default_rng(0)),
        "EmmixGene": cluster.EmmixGene(n_groups=2, random_state=0),
        "GaussianMixture": mixture.GaussianMixture(
            2, covariance_type="tied_spherical", labels_init=Y
        ),
        "StudentMixture": mixture.StudentMixture(2, covariance_type="tied", random_state=0),
        "FactorMixture": mixture.FactorMixture(2, 1, reg_covar=0.01, random_state=0),
        "FactorMixture-common": mixture.FactorMixture(
            2, 2, loadings="common", df=5, reg_covar=0.01, random_state=0
        ),
        "RepeatedMixture": mixture.RepeatedMixture(2, list("aabbcc"), random_state=0),
        "BatchAdjuster": preprocess.BatchAdjuster("batch"),
        "GeneFilter": preprocess.GeneFilter(floor=19.0, n_top=3),
        "GeneralizedLog": preprocess.GeneralizedLog(),
        "KNNImputer": preprocess.KNNImputer(2),
        "QuantileNormalizer": preprocess.QuantileNormalizer(),
        "Standardizer": preprocess.Standardizer().set_output(transform="pandas"),
        "SupervisedPCA": survival.SupervisedPCA((2, 4), cv=3, random_state=0),
        "PLSCox": survival.PLSCox(4, 1),
    }
    for model in models.values():
        model.fit(_input(model), FOLLOW_UP if hasattr(model, "n_genes") else Y)
    return models


def _input(model):
    return X.assign(batch=_ROWS // 18) if hasattr(model, "batch_column") else X


def outputs(model):
    """Everything that a model predicts, as one row of numbers."""
    found = [getattr(model, name)(_input(model))[:4] for name in METHODS if hasattr(model, name)]
    found += [model.bic()] if hasattr(model, "bic") else []
    return np.hstack(
        [np.ravel(f == "ko" if np.asarray(f).dtype.kind in "OU" else f) for f in found]
    )


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format_{FORMAT_VERSION}")
    folder.mkdir()
    models = fitted_models()
    for name, model in models.items():
        fastmix.save(model, folder / f"{name}.npz")
    np.savez(folder / "outputs.npz", **{name: outputs(model) for name, model in models.items()})
