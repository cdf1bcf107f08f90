"""Error rates and power under known truth. Run with `python -m benchmarks.calibration`."""

import argparse
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from fastmix.differential import moderated_t, permutation_test, sam, t_test
from fastmix.fdr import adjust, beta_mixture, local_fdr, qvalue

LEVEL = 0.05


class Setting(NamedTuple):
    first: int
    second: int
    kind: str  # one of KINDS

    def __str__(self):
        return f"{self.first} v {self.second}, {self.kind}"


KINDS = ("independent", "blocks", "one factor", "missing", "unequal")
SETTINGS = [Setting(n, n, kind) for kind in KINDS for n in (3, 5, 10, 50)]
SETTINGS += [Setting(5, 15, "independent"), Setting(5, 15, "unequal")]


def simulate(setting, n_genes, changed_share, rng):
    n = setting.first + setting.second
    y, X = np.arange(n) >= setting.first, rng.standard_normal((n, n_genes))
    if setting.kind == "blocks":  # 0.5 within blocks of 50 genes
        X = (X + rng.standard_normal((n, n_genes // 50)).repeat(50, axis=1)) / np.sqrt(2)
    if setting.kind == "one factor":  # 0.3 between all genes
        X = X * np.sqrt(0.7) + rng.standard_normal((n, 1)) * np.sqrt(0.3)
    if setting.kind == "unequal":
        X[~y] *= 3
        X /= np.sqrt(5)
    changed = rng.random(n_genes) < changed_share
    effect = (3.5 + 10 / setting.first) * np.sqrt(1 / setting.first + 1 / setting.second)
    X += np.outer(y, changed * effect * rng.choice([-1, 1], n_genes))
    if setting.kind == "missing":  # each gene lacks 0 to 40% of its values
        X[rng.random(X.shape) < rng.uniform(0, 0.4, n_genes)] = np.nan
    return X * np.sqrt(8 / rng.chisquare(8, n_genes)), y, changed


def analyse(X, y, rng, n_permutations=1000):
    """The p-values of each test, and the genes that each method calls."""
    options = {"n_permutations": n_permutations, "rng": rng, "n_threads": 1}
    welch, moderated = t_test(X, y, n_threads=1), moderated_t(X, y, n_threads=1)
    permuted = permutation_test(X, y, **options)
    residual = permutation_test(X, y, pool_null="residuals", maxt=False, **options)
    pvalues = {
        "Welch": welch.pvalue,
        "Student": t_test(X, y, statistic="student", n_threads=1).pvalue,
        "moderated": moderated.pvalue,
        "permutation": permuted.pvalue,
        "pooled": permuted.pooled_pvalue,
        "residual": residual.pooled_pvalue,
    }
    # The methods that start from p-values get Student's, which are exact under equal variances.
    p = pvalues["Student"]
    calls = {
        "maxT": permuted.fwer <= LEVEL,
        "Welch": welch.called(fdr=LEVEL),
        "moderated": moderated.called(fdr=LEVEL),
        "pooled": permuted.called(fdr=LEVEL),
        "pooled q": permuted.qvalue <= LEVEL,
        "residual": residual.called(fdr=LEVEL),
        "SAM": sam(X, y, **options).called(fdr=LEVEL),
        "Holm": adjust(p, "holm") <= LEVEL,
        "BY": adjust(p, "by") <= LEVEL,
        "BH": adjust(p) <= LEVEL,
        "qvalue": qvalue(p).called(fdr=LEVEL),
        "local_fdr": local_fdr(p, n_threads=1).called(fdr=LEVEL),
        "beta": beta_mixture(p, n_threads=1).called(fdr=LEVEL),
    }
    return pvalues, calls


def rates(setting, n_trials, n_genes=2000, n_permutations=1000):
    """{measure: {method: mean over trials}}"""
    seen = defaultdict(partial(defaultdict, list))
    rng = np.random.default_rng([setting.first, setting.second, KINDS.index(setting.kind)])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "These samples have only|Too few p-values")
        for _ in range(n_trials):
            X, y, _ = simulate(setting, n_genes, 0, rng)
            pvalues, calls = analyse(X, y, rng, n_permutations)
            for name, p in pvalues.items():
                seen["Size"][name].append(np.mean(p[~np.isnan(p)] <= LEVEL))
            for name, called in calls.items():
                seen["Any call on pure noise"][name].append(called.any())
            X, y, changed = simulate(setting, n_genes, 0.1, rng)
            for name, called in analyse(X, y, rng, n_permutations)[1].items():
                false = np.sum(called & ~changed)
                error = false > 0 if name in ("maxT", "Holm") else false / max(called.sum(), 1)
                seen["FDR, or family-wise rate"][name].append(error)
                seen["Power"][name].append(called[changed].mean())
    return {measure: {name: np.mean(x) for name, x in row.items()} for measure, row in seen.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(partial(rates, n_trials=parser.parse_args().trials), SETTINGS))
    for measure, methods in results[0].items():
        print(
            f"\n### {measure}, %\n\n| |", " | ".join(methods), "|\n|" + "---|" * (1 + len(methods))
        )
        for setting, result in zip(SETTINGS, results, strict=True):
            print(
                f"| {setting} |",
                " | ".join(f"{100 * x:.1f}" for x in result[measure].values()),
                "|",
            )


if __name__ == "__main__":
    main()
