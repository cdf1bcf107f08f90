"""Coverage of estimate_error's 95% interval. Run with `python -m benchmarks.error_intervals`."""

import numpy as np

from fastmix.classify import SVMRFE, ShrunkenCentroids, WeightedVote
from fastmix.validation import estimate_error


def coverage(model, n, shift, method, n_trials):
    """The truth is the error, on 2,000 new samples, of the rule fitted to all n."""
    rng, hits = np.random.default_rng(n), 0
    signal = shift * (np.arange(300) < 20)

    def draw(size):
        y = np.arange(size) % 2
        return rng.standard_normal((size, 300)) + np.outer(y, signal), y

    new = draw(2000)
    for _ in range(n_trials):
        X, y = draw(n)
        low, high = estimate_error(
            model, X, y, method=method, n_resamples=30, rng=rng, n_threads=1
        ).interval
        hits += low <= 1 - model.fit(X, y).score(*new) <= high
    return hits / n_trials


def main():
    settings = [(n, shift) for n in (20, 80) for shift in (0, 0.5, 1)]
    print(
        "| Classifier | Method |",
        " | ".join(f"n = {n}, shift {s}" for n, s in settings),
        "|\n|" + "---|" * 8,
    )
    for model in (WeightedVote(10), ShrunkenCentroids(0.5), SVMRFE(16)):
        for method in ("cv", ".632+"):
            cells = (f"{100 * coverage(model, *setting, method, 200):.1f}" for setting in settings)
            print(f"| `{model}` | {method} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
