"""Permutation tests with per-feature, pooled and maxT p-values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastmix._core.exceptions import warn
from fastmix._core.options import check_choice, check_flag, check_number
from fastmix._core.per_sample import as_labels
from fastmix._core.progress import Progress
from fastmix._core.results import read_only
from fastmix._core.table import Table, as_table
from fastmix._core.typing import Array, Data, Floats, Indices, Mask, Seed
from fastmix.differential._counting import Scale, count_nulls
from fastmix.differential._designs import Design, read_design
from fastmix.differential._estimates import Estimates, by_blocks
from fastmix.differential._null import Null
from fastmix.differential._relabellings import Plan
from fastmix.differential._results import PValueResult, check_sides, shared_fields
from fastmix.differential._spread import Spread
from fastmix.fdr._adjust import adjust

_USUAL_LEVEL = 0.05


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PermutationResult(PValueResult):
    """The fields of every per-feature result, and these.

    Attributes
    ----------
    pvalue : (n_features,) array
        Against the feature's own relabellings.
    pooled_pvalue : (n_features,) array or None
        Against the relabellings of all features.
    maxt_pvalue : (n_features,) array or None
        Westfall and Young's step-down adjustment, for samples that are exchangeable.
    fdr : (n_features,) array
        Benjamini-Hochberg on `guarded_pvalue`.
    guarded_pvalue : (n_features,) array
        `pooled_pvalue`, or `pvalue` if there is none. With a `variance_ratio`, it is no smaller
        than the p-value of a t test that allows for that.
    fwer : (n_features,) array or None
        `maxt_pvalue`. With a `variance_ratio`, it is at least Holm's adjustment of that t test.
    n_permutations : int
    exact : bool
        Whether every distinct relabelling was used.
    min_pvalue : float
        The smallest `pvalue` that these relabellings can give.
    """

    pooled_pvalue: Floats | None
    maxt_pvalue: Floats | None
    n_permutations: int
    exact: bool
    min_pvalue: float
    guarded_pvalue: Floats
    fwer: Floats | None

    @property
    def fdr_source(self) -> str:
        if self.variance_ratio is not None:
            return "guarded_pvalue"
        return "pvalue" if self.pooled_pvalue is None else "pooled_pvalue"

    @cached_property
    def pi0(self) -> float:
        """The estimated share of true nulls: twice the share in the null's less extreme half."""
        p = getattr(self, self.fdr_source)
        return float(min(1, 2 * (1 + np.sum(p > 0.5)) / max(1, np.sum(p >= 0))))

    @cached_property
    def qvalue(self) -> Floats:
        """The permutation FDR: pi0 times the mean null count, over the number called.

        It is never below the least of `fdr`, since correlated noise can make pi0 look small.
        """
        return read_only(np.maximum(self.pi0 * self.fdr, np.fmin.reduce(self.fdr)))

    def _test_columns(self) -> dict[str, Any]:
        return {
            "pvalue": self.pvalue,
            "pooled_pvalue": self.pooled_pvalue,
            "maxt_pvalue": self.maxt_pvalue,
            "fwer": None if self.variance_ratio is None else self.fwer,
            self.fdr_source: self.guarded_pvalue,
            f"fdr_from_{self.fdr_source}": self.fdr,
        }

    def _summary(self) -> str:
        kind = "exact" if self.exact else "sampled"
        advice = "; consider moderated_t" if self.exact and self.min_pvalue > _USUAL_LEVEL else ""
        return (
            f"{super()._summary()}; {self.n_permutations:,} {kind} relabellings, smallest "
            f"attainable p {self.min_pvalue:.2g}{advice}"
        )


def observe(table: Table, design: Design, ranks: bool, n_threads: int | None) -> Estimates:
    """A rank test keeps the means and difference on the scale of X."""

    def estimate(block: Array) -> Estimates:
        raw = design.estimate(block)
        if not ranks:
            return raw
        ranked = design.estimate_units(design.ranked(design.units(block)))
        return raw._replace(effect=ranked.effect, error=ranked.error)

    return by_blocks(table, estimate, n_threads)


def _pvalue(count: Array, out_of: Any, usable: Mask, exact: bool) -> Floats:
    """A sample of relabellings may lack the observed one, which is then added to it."""
    pvalue = np.full(len(count), np.nan)
    np.divide(count + (not exact), out_of + (not exact), out=pvalue, where=usable)
    return pvalue


def _monotone(pvalue: Floats, positions: Indices, usable: Mask) -> Floats:
    """No feature has a smaller p-value than one that is more extreme."""
    worst = np.zeros(positions.max() + 1)
    np.maximum.at(worst, positions[usable], pvalue[usable])
    return np.where(usable, np.maximum.accumulate(worst[::-1])[::-1][positions], np.nan)


def _pvalues(
    table: Table,
    null: Null,
    plan: Plan,
    usable: Mask,
    sides: tuple[float, float],
    pool_null: bool | str,
    maxt: bool,
    n_threads: int | None,
    progress: bool | None,
) -> tuple[Floats, Floats | None, Floats | None]:
    if not usable.any():
        blank = np.full(len(usable), np.nan)
        return blank, blank if pool_null else None, blank if maxt else None
    null, own, scores = null.for_counting(table, sides, n_threads)
    scale = Scale.of(scores, usable) if pool_null or maxt else None
    from_residuals = pool_null == "residuals"
    with Progress(progress, plan.size * len(usable) * (1 + from_residuals), "permutations") as bar:

        def count(null: Null, pools: bool, steps_down: bool) -> Any:
            return count_nulls(
                table.values,
                usable,
                null,
                plan,
                sides,
                own,
                scale,
                pools,
                steps_down,
                n_threads,
                bar,
            )

        counts = pool = count(null, pool_null is True, maxt)
        if from_residuals:
            pool = count(replace(null, residuals=True), True, False)

    pvalue = _pvalue(counts.extreme, counts.defined, usable, plan.exact)
    pooled = None
    stepped = None
    if from_residuals and scale is not None:
        # Residuals of a few samples cannot be extreme, so the observed labelling joins their null.
        weight = plan.n_observed(two_sided=sides[0] != sides[1])
        observed = weight * scale.reaching(np.bincount(scale.positions[usable] + 1))
        pooled = _pvalue(
            pool.pooled + observed, pool.defined.sum() + weight * usable.sum(), usable, True
        )
    elif pool_null:
        pooled = _pvalue(pool.pooled, pool.defined.sum(), usable, plan.exact)
    if maxt and scale is not None:
        stepped = np.maximum(_pvalue(counts.stepped, plan.size, usable, plan.exact), pvalue)
        stepped = _monotone(stepped, scale.positions, usable)
    return pvalue, pooled, stepped


def permutation_test(
    X: Data,
    y: Data = None,
    *,
    statistic: str = "welch",
    s0: float = 0.0,
    alternative: str = "two-sided",
    n_permutations: int = 10_000,
    permutations: Data = None,
    pool_null: bool | str = True,
    maxt: bool = True,
    pairs: Data = None,
    strata: Data = None,
    outcome: str = "classes",
    reference: Any = None,
    rng: Seed = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> PermutationResult:
    """A permutation test for each feature, with all features relabelled together. NaN is missing.

    Time is proportional to samples x features x relabellings. Null statistics are counted as they
    are made, so memory does not depend on their number.

    Parameters
    ----------
    X, y, alternative, pairs, reference, n_threads
        As in `t_test`. Pairs, and one sample, are relabelled by flipping signs.
    statistic : {"welch", "student", "rank"}
        "rank" is Student's t, or F, on ranks: the tests of Wilcoxon, Kruskal-Wallis and Spearman.
    s0 : float
        Added to the standard error. With "student" this is Tusher's statistic.
    n_permutations : int
        If there are no more distinct relabellings than this, all are used, once each.
    permutations : (B, n_samples) integer array or None
        Row b relabels the samples as ``y[permutations[b]]``.
    pool_null : bool or "residuals"
        Also compare each feature with the null statistics of all. "residuals" takes the observed
        effects out first, so that changed features do not widen that null.
    maxt : bool
        Also give Westfall and Young's step-down maxT p-values.
    outcome : {"classes", "numeric", "survival"}
        For "survival", y is (n_samples, 2): time and event.
    strata : (n_samples,) labels or None
        Relabel only within these groups.
    rng : int, Generator, RandomState or None
    progress : bool or None

    Examples
    --------
    >>> X = [[1.0], [2.0], [3.0], [4.0], [6.0], [7.0], [8.0], [9.0]]
    >>> result = permutation_test(X, list("aaaabbbb"))
    >>> result.exact, result.n_permutations, (result.pvalue * 70).round().item()
    (True, 70, 2.0)
    """
    table = as_table(X, in_blocks=True)
    ranks = check_choice("statistic", statistic, ("welch", "student", "rank")) == "rank"
    s0, maxt = check_number("s0", s0), check_flag("maxt", maxt)
    if isinstance(pool_null, str):
        check_choice("pool_null", pool_null, ("residuals",))
    else:
        pool_null = check_flag("pool_null", pool_null)
    design = read_design(table, y, outcome, reference, pairs, statistic)
    sides = check_sides(alternative, design.df1)
    groups = None if strata is None else as_labels(strata, "strata", table)
    plan = Plan(design, len(table.values), groups, n_permutations, permutations, rng)

    estimates = observe(table, design, ranks, n_threads)
    null = Null.of(design, estimates, s0, ranks, compares_features=bool(pool_null) or maxt)
    pvalue, pooled, stepped = _pvalues(
        table, null, plan, estimates.status == 0, sides, pool_null, maxt, n_threads, progress
    )
    min_pvalue = plan.n_observed(alternative == "two-sided") / (plan.size + (not plan.exact))
    if plan.exact and min_pvalue > _USUAL_LEVEL:
        warn(
            f"These samples have only {plan.size} relabellings, so the smallest attainable p-value "
            f"is {min_pvalue:.3g}. moderated_t has more power with so few samples."
        )
    spread = Spread.of(estimates.counts, estimates.deviations)
    weighted = None if ranks or groups is not None else spread.pvalues(estimates, sides)
    guarded, fwer = pvalue if pooled is None else pooled, stepped
    if weighted is not None:
        guarded = np.maximum(guarded, weighted)
        fwer = None if stepped is None else np.maximum(stepped, adjust(weighted, "holm"))
    return PermutationResult(
        guarded_pvalue=guarded,
        fwer=fwer,
        _variance_ratio=None if weighted is None else spread.ratio,
        test=design.test + " on ranks" * ranks + f" with s0={s0:g}" * (s0 > 0),
        alternative=alternative,
        statistic=estimates.statistic(s0) ** (1 if design.df1 == 1 else 2),
        pvalue=pvalue,
        pooled_pvalue=pooled,
        maxt_pvalue=stepped,
        n_permutations=plan.size,
        exact=plan.exact,
        min_pvalue=min_pvalue,
        **shared_fields(table, design, estimates),
    )
