"""The null statistics of a design, for blocks of features and batches of relabellings."""

from dataclasses import dataclass, replace

import numpy as np

from fastmix._core.table import Table
from fastmix._core.typing import Array, Floats
from fastmix._kernels.matrix import Matrix
from fastmix._kernels.null_statistics import Form, NullStatistics, grid
from fastmix._kernels.subset_sums import Relabellings
from fastmix.differential._designs import Design, Numeric, Paired
from fastmix.differential._estimates import Estimates, by_blocks
from fastmix.differential._normal_scores import surface

_TIE = 1e-9
_LARGEST = 1e300


@dataclass(frozen=True)
class Null:
    design: Design
    form: Form
    s0: float
    ranks: bool
    is_complete: bool  # no usable feature has a missing value
    gives_z: bool
    residuals: bool = False

    @classmethod
    def of(
        cls, design: Design, estimates: Estimates, s0: float, ranks: bool, compares_features: bool
    ) -> "Null":
        """Features that differ in missing values have no common null until they are turned to z."""
        n_samples = len(design.codes) * (2 if isinstance(design, Paired) else 1)
        is_complete = bool(
            ((estimates.counts.sum(axis=0) == n_samples) | (estimates.status != 0)).all()
        )
        form = design.form
        if form == Form.WELCH and is_complete and design.class_sizes[0] == design.class_sizes[1]:
            form = Form.STUDENT  # the same number, from one sum in place of two
        return cls(design, form, s0, ranks, is_complete, compares_features and not is_complete)

    def encode(self, codes: Array) -> Relabellings:
        return Relabellings(
            codes.astype(np.int32, copy=False), self.design.df1 + 1, self.design.outcomes
        )

    def statistics(self, block: Array, batch: Relabellings, slack: float = 0.0) -> NullStatistics:
        design = self.design
        units = design.units(block)
        if self.ranks:
            units = design.ranked(units)
        if self.residuals:
            with np.errstate(all="ignore"):
                units = design.residuals(units)
        # The kernel's outcome has unit norm, and a slope's error shrinks as the norm grows.
        s0 = self.s0 * (design.outcome_norm if isinstance(design, Numeric) else 1)
        to_z = surface(design.df1) if self.gives_z else (None, 0.0)
        return NullStatistics(Matrix(units), batch, self.form, design.class_sizes, s0, slack, *to_z)

    def cost(self, n_relabellings: int, n_features: int) -> float:
        return n_relabellings * n_features * (len(self.design.codes) * self.design.df1 / 2 + 40)

    def thresholds(
        self, table: Table, sides: tuple[float, float], n_threads: int | None
    ) -> tuple[Floats, Floats]:
        """The least statistic, and the least score, that count as tying with each feature's own.

        Besides the stated tolerance, this allows for the kernel's rounding of sums of squares,
        which matters once a statistic is in the thousands.
        """
        slack = 4 * len(self.design.codes) * grid(len(self.design.codes))

        def least(block: Array) -> tuple[Floats, Floats]:
            observed = self.encode(self.design.codes[None])
            bounds = np.empty((1 if sides[0] != sides[1] else 2, 2, 1, block.shape[1]))
            for sign, out in zip((1, -1), bounds, strict=False):
                self.statistics(block, observed, sign * slack).write(
                    np.arange(block.shape[1]), *out
                )
            value = np.maximum(sides[0] * bounds, sides[1] * bounds).min(axis=0)[:, 0]
            value = value.clip(-_LARGEST, _LARGEST)
            value -= _TIE * (1 + np.abs(value))
            return value[0], value[1]

        return by_blocks(table, least, n_threads)

    def for_counting(
        self, table: Table, sides: tuple[float, float], n_threads: int | None
    ) -> tuple["Null", Floats, Floats]:
        """The cheapest null that gives the same counts, with its `thresholds`."""
        own, scores = self.thresholds(table, sides, n_threads)
        if not (self.form == Form.STUDENT and self.s0 == 0 and self.is_complete):
            return self, own, scores
        # Student's t of complete features rises with one class sum, so count in that instead.
        sizes = self.design.class_sizes
        outcome_squares = 1.0 if len(sizes) == 1 else sizes.prod() / sizes.sum()
        with np.errstate(all="ignore"):
            sums = np.sign(own) * np.sqrt(outcome_squares / ((sizes.sum() - 2) / own**2 + 1))
        sums = np.where(own < -_LARGEST, own, sums)
        return replace(self, form=Form.SUM), sums, sums
