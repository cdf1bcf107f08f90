"""The designs of a study: what is compared, and which relabellings the null allows."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fastmix._core.exceptions import NonFiniteError
from fastmix._core.follow_up import follow_up_in
from fastmix._core.moments import Groups, Moments, group_moments
from fastmix._core.options import check_choice
from fastmix._core.per_sample import Labels, as_contrast, as_labels, as_numbers
from fastmix._core.table import Table, plain, some_of
from fastmix._core.typing import Array, Codes, Data, Floats
from fastmix._kernels.contrasts import N_ROWS, between_classes
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.null_statistics import Form
from fastmix._kernels.ranks import midranks
from fastmix.differential._estimates import Estimates, judge
from fastmix.differential._linear_model import LinearModel

_OUTCOMES = ("classes", "numeric", "survival")


def counted_moments(block: Array, groups: Groups) -> Moments:
    moments = group_moments(block, groups, 1, counts=True)
    if moments.has_infinite:
        raise NonFiniteError
    return moments


def counts_and_means(moments: Moments) -> tuple[Array, Floats]:
    return moments.counts.astype(np.int32), moments.origin + moments.unit * moments.mean


def ranks_of(block: Array) -> Floats:
    ranks = np.empty(block.shape)
    midranks(Matrix(block), ranks)
    return ranks


class Design(ABC):
    """A unit is what gets relabelled: a sample, or the difference within a pair."""

    classes: Array | None = None
    direction: str
    test: str
    form: Form
    codes: Codes  # of the units, as observed
    class_sizes: Floats
    outcomes: Floats | None = None  # the number that each code stands for
    df1 = 1

    def units(self, block: Array) -> Array:
        return block

    def ranked(self, units: Array) -> Floats:
        return ranks_of(units)

    @abstractmethod
    def estimate_units(self, units: Array) -> Estimates: ...

    @abstractmethod
    def residuals(self, units: Array) -> Floats:
        """The units with the observed effect taken out."""

    def estimate(self, block: Array) -> Estimates:
        return self.estimate_units(self.units(block))

    def relabelled(self, permutations: Array) -> Codes:
        """The codes of the units after each row of sample permutations."""
        return self.codes[permutations]


class Classes(Design):
    def __init__(self, labels: Labels, welch: bool) -> None:
        self.classes, self.codes = labels
        self.df1 = len(labels.classes) - 1
        self.groups = Groups.by_code(labels.codes, len(labels.classes))
        self.class_sizes = self.groups.sizes.astype(np.float64)
        if self.df1 > 1:
            self.form, self.test, self.direction = Form.FISHER, "F", "largest - smallest class"
        else:
            self.form, self.test = (Form.WELCH, "Welch t") if welch else (Form.STUDENT, "Student t")
            self.direction = f"{plain(labels.classes[1])} - {plain(labels.classes[0])}"

    def estimate_units(self, units: Array) -> Estimates:
        moments = counted_moments(units, self.groups)
        (g, p), welch = moments.mean.shape, self.form == Form.WELCH
        counts = np.empty((g, p), np.int32)
        out = np.empty((N_ROWS + 2 * g, p))
        flags = np.empty((2, p), bool)
        between_classes(*moments[:5], welch, counts, out, flags.view(np.uint8))
        status = judge(moments.counts, flags[0], flags[1])
        return Estimates(counts, out[N_ROWS:-g], out[0], out[1], out[2], out[3], status, out[-g:])

    def residuals(self, units: Array) -> Floats:
        moments = counted_moments(units, self.groups)
        return (
            np.asarray((units - moments.origin) / moments.unit - moments.mean[self.codes])
            * moments.unit
        )


class OneSample(Design):
    """Relabelling flips signs: code 1 keeps a unit's sign."""

    form, test, direction = Form.SIGNED, "one-sample t", "mean - 0"

    def __init__(self, n_units: int) -> None:
        self.codes, self.class_sizes = np.ones(n_units, np.int32), np.array([float(n_units)])
        self._everyone = Groups.everyone(n_units)

    def ranked(self, units: Array) -> Floats:
        """Wilcoxon's signed ranks: zeros take no rank."""
        units = units.astype(np.float64, copy=False)
        is_zero = units == 0
        signed = np.copysign(ranks_of(np.where(is_zero, np.nan, np.abs(units))), units)
        return np.where(is_zero, 0, signed)

    def estimate_units(self, units: Array) -> Estimates:
        moments = counted_moments(units, self._everyone)
        count, mean = counts_and_means(moments)
        n, squares = moments.counts[0], moments.squares[0]
        status = judge(moments.counts, n >= 2, (squares > 0) | (mean[0] != 0))
        error = np.sqrt(squares / (n * (n - 1))) * moments.unit
        effect = np.where(status, np.nan, mean[0])
        return Estimates(count, mean, mean[0], effect, error, n - 1, status, mean[:0])

    def residuals(self, units: Array) -> Floats:
        return units - counts_and_means(counted_moments(units, self._everyone))[1]

    def relabelled(self, permutations: Array) -> Codes:
        raise ValueError("permutations cannot be given for one sample, whose signs are flipped.")


class Paired(OneSample):
    test = "paired t"

    def __init__(self, labels: Labels, pairs: Labels) -> None:
        n_pairs = len(pairs.classes)
        if len(labels.classes) != 2:
            raise ValueError(
                f"pairs needs two classes, and y has {len(labels.classes)}. For blocks of more, "
                "use strata= in permutation_test, or pairs= in moderated_t."
            )
        cells = 2 * pairs.codes + labels.codes
        uneven = (np.bincount(cells, minlength=2 * n_pairs).reshape(-1, 2) != 1).any(axis=1)
        if uneven.any():
            raise ValueError(
                "Each of pairs must have one sample of each class, and these do not: "
                f"{some_of(pairs.classes[uneven])}. Drop them, or use moderated_t."
            )
        super().__init__(n_pairs)
        self._both = Classes(labels, welch=False)
        self.classes, self.direction = labels.classes, self._both.direction
        self._first, self._second = cells.argsort().reshape(-1, 2).T

    def units(self, block: Array) -> Floats:
        return np.subtract(block[self._second], block[self._first], dtype=np.float64)

    def estimate(self, block: Array) -> Estimates:
        moments = counted_moments(block, self._both.groups)
        paired = self.estimate_units(self.units(block))
        count, mean = counts_and_means(moments)
        status = judge(moments.counts, paired.df >= 1, paired.status == 0)
        return paired._replace(counts=count, mean=mean, status=status)

    def relabelled(self, permutations: Array) -> Codes:
        codes = self._both.relabelled(permutations)
        if (codes[:, self._first] == codes[:, self._second]).any():
            raise ValueError("With pairs, each row of permutations must only swap within pairs.")
        return np.ascontiguousarray(codes[:, self._second])


class Numeric(Design):
    form, test, direction = Form.STUDENT, "slope t", "slope on y"

    def __init__(self, y: Floats) -> None:
        self._everyone, self.class_sizes = Groups.everyone(len(y)), np.array([float(len(y))])
        self._model = LinearModel(np.empty((len(y), 0)), y[:, None], self._everyone)
        distinct, codes = np.unique(y, return_inverse=True)
        self.codes, extent = codes.astype(np.int32), distinct[-1] - distinct[0]
        centred = (distinct - distinct[0]) / extent
        centred -= centred[codes].mean()
        norm = np.sqrt(np.sum(centred[codes] ** 2))
        self.outcomes, self.outcome_norm = centred / norm, float(norm * extent)

    def estimate_units(self, units: Array) -> Estimates:
        moments, fit = counted_moments(units, self._everyone), self._model.fit(units)
        status = judge(moments.counts, fit.estimable & (fit.df >= 1), fit.varies)
        slope = np.where(fit.estimable, fit.estimate, np.nan)
        error = fit.deviation * fit.unscaled_error
        effect = np.where(status, np.nan, slope)
        count, mean = counts_and_means(moments)
        return Estimates(count, mean, slope, effect, error, fit.df, status, mean[:0])

    def residuals(self, units: Array) -> Floats:
        assert self.outcomes is not None
        slope = self._model.fit(units).estimate * self.outcome_norm
        return units - self.outcomes[self.codes, None] * slope


class Survival(Numeric):
    """The slope on log-rank scores, whose numerator is the score of a Cox model."""

    test, direction = "log-rank score t", "positive for a higher hazard"


def read_outcome(table: Table, y: Data, outcome: str, reference: Any) -> Labels | Floats | None:
    """Two or more classes with the reference first, numbers, or None for one sample."""
    if check_choice("outcome", outcome, _OUTCOMES) == "survival":
        raise ValueError(
            "For outcome='survival', use survival.cox_screen, permutation_test or sam."
        )
    if y is None or outcome == "numeric":
        if reference is not None:
            raise ValueError("reference names a class, so it needs class labels in y.")
        if y is None and outcome == "numeric":
            raise ValueError("outcome='numeric' needs y.")
        return None if y is None else as_numbers(y, "y", table)
    labels = as_contrast(y, "y", table, reference)
    if len(labels.classes) < 2:
        raise ValueError(
            f"y has only one class, {some_of(labels.classes)}. Give two or more, or y=None to test "
            "each mean against zero."
        )
    return labels


def read_design(
    table: Table,
    y: Data,
    outcome: str,
    reference: Any,
    pairs: Data,
    statistic: str,
    permutes: bool = True,
) -> Design:
    if check_choice("outcome", outcome, _OUTCOMES) == "survival" and permutes and pairs is None:
        return Survival(follow_up_in(y, table).residuals())
    given = read_outcome(table, y, outcome, reference)
    if not isinstance(given, Labels) and pairs is not None:
        raise ValueError(
            "pairs needs two classes in y. For a numeric y, use strata= or moderated_t."
        )
    design: Design
    if given is None:
        design = OneSample(len(table.values))
    elif not isinstance(given, Labels):
        design = Numeric(ranks_of(given[:, None])[:, 0] if statistic == "rank" else given)
    elif pairs is not None:
        design = Paired(given, as_labels(pairs, "pairs", table))
    else:
        design = Classes(given, welch=statistic == "welch")
    n_units = len(design.codes)
    if n_units <= (1 if design.form == Form.SIGNED else design.df1 + 1):
        raise ValueError(
            f"{n_units} samples or pairs leave no degree of freedom for the {design.test}. More "
            "replicates are needed; if y holds measurements, pass outcome='numeric'."
        )
    if design.form == Form.WELCH and design.class_sizes.min() < 2:
        raise ValueError("Welch's t needs two samples in each class of y. Use statistic='student'.")
    return design
