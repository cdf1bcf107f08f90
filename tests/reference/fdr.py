import numpy as np


def adjust(p, method):
    known = np.sort(p[~np.isnan(p)])
    n, ranks = len(known), np.arange(1, len(known) + 1)

    def one(value):
        if np.isnan(value):
            return np.nan
        if method == "bonferroni":
            return n * value
        if method == "holm":
            return np.max(((n + 1 - ranks) * known)[known <= value])
        return np.min((n * known / ranks)[known >= value]) * (
            np.sum(1 / ranks) if method == "by" else 1
        )

    return np.minimum([one(value) for value in p], 1)
