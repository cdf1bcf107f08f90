"""From expression to prognosis in lung adenocarcinoma, after Ben-Tovim Jones et al. (2005).

Downloads the study of Beer et al. (2002).
"""

import numpy as np
from sklearn.model_selection import StratifiedKFold

from fastmix import datasets, survival
from fastmix.classify import SVMRFE
from fastmix.cluster import EmmixGene
from fastmix.preprocess import Standardizer, standardize
from fastmix.validation import selection_curve


def high_risk_cluster(X, time, event):
    """A fitted clustering, and which of its two clusters had more deaths than expected."""
    model = EmmixGene(2, random_state=0).fit(X)
    test = survival.logrank(time, event, model.labels_)
    return model, test.groups[np.argmax(test.observed - test.expected)]


def held_out_risk_groups(X, time, event):
    """Scaling, screening, clustering and naming the clusters are all redone in each fold."""
    is_high = np.zeros(len(X), bool)
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, event):
        scaler = Standardizer().fit(X[train])
        model, high = high_risk_cluster(scaler.transform(X[train]), time[train], event[train])
        is_high[test] = model.predict(scaler.transform(X[test])) == high
    return is_high


def main():
    study = datasets.load("lung")
    X, time, event = standardize(study.X), study.time, study.event
    model, high = high_risk_cluster(X, time, event)
    risk = np.where(model.labels_ == high, "high", "low")
    print(f"{model.support_.sum()} genes split the samples; {np.sum(risk == 'high')} are high-risk")

    prognosis = survival.cluster_prognosis(risk, time, event, reference="low")
    print(prognosis.curves, prognosis.logrank, prognosis.to_frame().round(3).T, sep="\n")
    print(survival.cure_model(time, event, {"high_risk": risk == "high"}).to_frame().round(3))

    print("\nAn SVM for the clusters. Its error shows that they can be reproduced, and no more:")
    curve = selection_curve(SVMRFE(), X, risk, sizes=[256, 64, 16, 8], n_repeats=10, rng=0)
    print(curve.to_frame().round(3))
    print("Markers:", *study.feature_names[SVMRFE(16).fit(X, risk).support_])

    print("\nPrognosis of held-out patients:")
    is_high = held_out_risk_groups(study.X, time, event)
    print("Clusters:", survival.logrank(time, event, is_high))
    print(f"Clusters: concordance {survival.concordance(is_high, time, event):.3f}")
    for rival in (survival.SupervisedPCA(), survival.PLSCox()):
        y = np.column_stack([time, event])
        score = survival.estimate_concordance(rival, study.X, y, n_repeats=5, rng=0).concordance
        print(f"{type(rival).__name__}: concordance {score:.3f}")


if __name__ == "__main__":
    main()
