"""Where a test's relabellings come from: all of them, a random draw, or the caller."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from fastmix._core.moments import Groups
from fastmix._core.options import check_integer
from fastmix._core.per_sample import Labels
from fastmix._core.random import as_generator
from fastmix._core.typing import Array, Codes, Data, Seed
from fastmix._kernels.arrangements import first_invalid, shuffle, step_through
from fastmix._kernels.null_statistics import Form
from fastmix.differential._designs import Design

_LOG_COUNTLESS = 44.0  # past 2^63


def compact(codes: Codes) -> Array:
    """For sending to other machines."""
    return codes.astype(np.min_scalar_type(codes.max()))


def _as_permutations(permutations: Data, n_samples: int) -> Array:
    rows = np.asarray(permutations)
    if (
        rows.ndim != 2
        or len(rows) == 0
        or rows.shape[1] != n_samples
        or rows.dtype.kind not in "iu"
    ):
        raise ValueError(
            f"permutations must be an integer array of shape (B, {n_samples}); got {rows.dtype} "
            f"values of shape {rows.shape}."
        )
    return rows


class Plan:
    """`size` relabellings. They are all the distinct ones if `exact`, the observed among them."""

    def __init__(
        self,
        design: Design,
        n_samples: int,
        strata: Labels | None,
        n_permutations: int,
        permutations: Data,
        rng: Seed,
    ) -> None:
        self._design, self._flips = design, design.form == Form.SIGNED
        if strata is not None and self._flips:
            raise ValueError("strata has no use with pairs or one sample, where signs are flipped.")
        self._strata_codes = None if strata is None else strata.codes
        self._strata = Groups.everyone(len(design.codes))
        if strata is not None:
            self._strata = Groups.by_code(strata.codes, len(strata.classes))
        self._seed = as_generator(rng).integers(2**63)
        n_distinct = self._count_distinct()
        if n_distinct == 1:
            raise ValueError("y does not vary within any of strata, so nothing can be permuted.")
        self._given = None if permutations is None else _as_permutations(permutations, n_samples)
        wanted = check_integer("n_permutations", n_permutations)
        self.exact = self._given is None and n_distinct <= wanted
        self.size = int(min(wanted, n_distinct)) if self._given is None else len(self._given)

    def _cells(self) -> Counter[tuple[int, int]]:
        codes = self._design.codes.tolist()
        strata = [0] * len(codes) if self._strata_codes is None else self._strata_codes.tolist()
        return Counter(zip(strata, codes, strict=True))

    def _count_distinct(self) -> float:
        n_units = len(self._design.codes)
        if self._flips:
            return 2**n_units if n_units < 64 else math.inf
        above, below = self._strata.sizes.tolist(), list(self._cells().values())
        log_count = sum(math.lgamma(n + 1) for n in above) - sum(math.lgamma(n + 1) for n in below)
        if log_count > _LOG_COUNTLESS:
            return math.inf
        return math.prod(map(math.factorial, above)) // math.prod(map(math.factorial, below))

    def n_observed(self, two_sided: bool) -> int:
        """How often the observed labelling counts: swapping classes of equal size repeats it."""
        if not (self.exact and two_sided) or self._design.outcomes is not None:
            return 1
        if self._flips:
            return 2
        profiles: dict[int, set[tuple[int, int]]] = {}
        for (stratum, code), size in self._cells().items():
            profiles.setdefault(code, set()).add((stratum, size))
        alike = Counter(map(frozenset, profiles.values()))
        return math.prod(map(math.factorial, alike.values()))

    def batches(self, longest: int) -> Iterator[Codes]:
        """The codes of the units, a row for each relabelling. The same ones at any batch size."""
        n_units, batch_size = len(self._design.codes), -(-self.size // -(-self.size // longest))
        rng = np.random.default_rng(self._seed)
        codes = self._design.codes[self._strata.members]
        for first in range(0, self.size, batch_size):
            batch = np.empty((min(batch_size, self.size - first), n_units), np.int32)
            if self._given is not None:
                batch = self._checked(self._given[first : first + batch_size], first)
            elif self._flips and self.exact:
                batch[:] = np.arange(first, first + len(batch))[:, None] >> np.arange(n_units) & 1
            elif self._flips:
                batch = rng.integers(2, size=batch.shape, dtype=np.int32)
            elif self.exact:
                step_through(codes, *self._strata, batch)
            else:
                shuffle(rng.bit_generator, codes, *self._strata, batch)
            yield batch

    def _checked(self, rows: Array, first: int) -> Codes:
        rows = np.ascontiguousarray(rows, np.intp)
        invalid = first_invalid(rows, np.zeros(rows.shape[1], np.intp))
        if invalid >= 0:
            raise ValueError(
                f"Row {first + invalid} of permutations must hold each of 0 to "
                f"{rows.shape[1] - 1} once."
            )
        if (
            self._strata_codes is not None
            and (self._strata_codes[rows] != self._strata_codes).any()
        ):
            raise ValueError("With strata, each row of permutations must stay within strata.")
        return np.ascontiguousarray(self._design.relabelled(rows))
