"""Expression studies with known truth."""

import math
from string import ascii_uppercase

import numpy as np

from fastmix._core.limits import require_memory
from fastmix._core.options import check_integer, check_number
from fastmix._core.random import as_generator
from fastmix._core.typing import Seed
from fastmix.datasets._study import Study, numbered

_MEDIAN_SURVIVAL = 5.0
_VARIANCE_DF = 8


def simulate_study(
    n_samples: int = 80,
    n_features: int = 2000,
    *,
    n_classes: int = 2,
    n_changed: int | None = None,
    effect: float = 1.5,
    correlation: float = 0.3,
    block_size: int = 20,
    n_subtypes: int | None = None,
    n_prognostic: int | None = None,
    log_hazard_ratio: float = 1.0,
    censored_share: float = 0.3,
    test_share: float = 0.25,
    rng: Seed = None,
) -> Study:
    """Simulate log expression with classes, subtypes and survival.

    Parameters
    ----------
    n_samples, n_features, n_classes : int
        Classes are labelled "A", "B", ... and are as equal in size as they can be.
    n_changed : int or None
        Genes that are shifted up or down in one class; None is 5% of the genes.
    effect : float
        That shift, in each gene's own standard deviations.
    correlation, block_size : float, int
        Genes in the same block of neighbours have this correlation.
    n_subtypes : int or None
        None makes the classes the subtypes. A number draws subtypes apart from the classes, and
        shifts as many other genes by them.
    n_prognostic : int or None
        Other genes that follow a hidden risk score; None is 1% of the genes.
    log_hazard_ratio : float
        For one standard deviation of that score.
    censored_share : float
        The chance of censoring at average risk.
    test_share : float
        The share of each class that is held out in `test`.
    rng : int, Generator, RandomState or None

    Examples
    --------
    >>> study = simulate_study(30, 1000, rng=0)
    >>> study.X.shape, study.changed.sum().item()
    ((30, 1000), 50)
    """
    n, p = check_integer("n_samples", n_samples), check_integer("n_features", n_features)
    if check_integer("n_classes", n_classes) > min(n, len(ascii_uppercase)):
        raise ValueError(f"n_classes must be at most n_samples, and at most 26; got {n_classes}.")
    n_changed = p // 20 if n_changed is None else check_integer("n_changed", n_changed, 0)
    n_prognostic = (
        p // 100 if n_prognostic is None else check_integer("n_prognostic", n_prognostic, 0)
    )
    n_marking = (
        0 if n_subtypes is None or check_integer("n_subtypes", n_subtypes) == 1 else n_changed
    )
    if n_changed + n_marking + n_prognostic > p:
        raise ValueError(f"The changed, subtype and prognostic genes are more than n_features={p}.")
    effect = check_number("effect", effect)
    correlation = check_number("correlation", correlation, most=1)
    block_size = min(check_integer("block_size", block_size), p)
    slope = check_number("log_hazard_ratio", log_hazard_ratio, -10, 10)
    censored_share = check_number("censored_share", censored_share, most=0.999)
    test_share = check_number("test_share", test_share, most=1)
    require_memory(2 * n * p, f"A study of {n:,} x {p:,}", "Make it smaller.")
    generator = as_generator(rng)

    X = generator.standard_normal((n, p))
    X *= math.sqrt(1 - correlation)
    for row in X:
        shared = generator.normal(0, math.sqrt(correlation), math.ceil(p / block_size))
        row += shared.repeat(block_size)[:p]
    turn = generator.permutation(n)
    codes = turn % n_classes
    subtype = codes if n_subtypes is None else generator.permutation(n) % n_subtypes
    bounds = np.cumsum([n_changed * (n_classes > 1), n_marking, n_prognostic])
    changed, marking, prognostic, _ = np.split(generator.permutation(p), bounds)
    for genes, groups in ((changed, codes), (marking, subtype)):
        marked = groups[:, None] == np.arange(len(genes)) % (groups.max() + 1)
        X[:, genes] += marked * generator.choice([-effect, effect], len(genes))
    risk = generator.standard_normal(n)
    X[:, prognostic] += risk[:, None] * generator.choice([-1, 1], len(prognostic))
    X *= 0.5 * np.sqrt(_VARIANCE_DF / generator.chisquare(_VARIANCE_DF, p))
    X += generator.normal(8, 1.5, p)

    mean_time = _MEDIAN_SURVIVAL / math.log(2)
    death = generator.exponential(mean_time * np.exp(-slope * risk))
    censoring_odds = max(censored_share, 1e-100) / (1 - censored_share)
    follow_up = generator.exponential(mean_time / censoring_odds, n)
    held_out = turn < round(test_share * n)
    return Study(
        name="simulated",
        source="fastmix.datasets.simulate_study",
        X=X,
        y=np.array(list(ascii_uppercase))[codes],
        feature_names=numbered("gene", p),
        sample_names=numbered("sample", n),
        time=np.minimum(death, follow_up),
        event=death <= follow_up,
        train=np.flatnonzero(~held_out),
        test=np.flatnonzero(held_out),
        changed=np.isin(np.arange(p), changed),
        subtype=subtype,
        prognostic=np.isin(np.arange(p), prognostic),
    )
