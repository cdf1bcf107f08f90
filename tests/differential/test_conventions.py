"""What all four tests promise about input, errors and results."""

import dataclasses
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from fastmix.differential import moderated_t, permutation_test, sam, t_test

X = np.random.default_rng(0).normal(size=(10, 40))
Y = np.array(["wt", "ko"] * 5)
every_test = pytest.mark.parametrize("test", [t_test, moderated_t, permutation_test, sam])


@every_test
def test_direction_follows_the_labels(test):
    forward = test(X, Y)
    assert forward.direction == "wt - ko"
    for same in (
        Y.tolist(),
        Y == "wt",
        (Y == "wt") * 2.0,
        pl.Series(Y),
        pl.Series(Y, dtype=pl.Categorical),
    ):
        assert_array_equal(test(X, same).statistic, forward.statistic)
    ordered = ["unused", "wt", "ko"]
    for result in (
        test(X, Y, reference="wt"),
        test(X, pd.Categorical(Y, ordered)),
        test(X, pl.Series(Y, dtype=pl.Enum(ordered))),
    ):
        assert result.direction == "ko - wt"
        np.testing.assert_allclose(result.statistic, -forward.statistic)


@every_test
def test_names_pass_through_and_line_up(test):
    frame = pd.DataFrame(X, [f"s{i}" for i in range(10)], [f"g{j % 39}" for j in range(40)])
    y = pd.Series(Y, frame.index)
    table = test(frame, y[::-1]).to_frame()
    assert table.index.tolist() == frame.columns.tolist()
    assert table.columns[:6].tolist() == [
        "n_ko",
        "mean_ko",
        "n_wt",
        "mean_wt",
        "difference",
        "statistic",
    ]
    assert_array_equal(table.statistic, test(X, Y).statistic)
    assert_array_equal(test(frame, pd.Series(Y)).statistic, table.statistic)
    with pytest.raises(ValueError, match=r"no entry for the sample.*'s0'"):
        test(frame, y.rename({"s0": "other"}))
    with pytest.raises(ValueError, match="repeat some names"):
        test(frame, y.rename({"s0": "s1"}))


@every_test
def test_results_are_frozen_short_and_picklable(test):
    result = test(X, Y)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.statistic = None
    with pytest.raises(ValueError, match="read-only"):
        result.statistic[0] = 0
    with pytest.raises(TypeError):
        result.called(0.05)
    assert len(repr(result)) < 200
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).to_frame(), result.to_frame())


@every_test
@pytest.mark.parametrize(
    ("values", "y", "message"),
    [
        (X.T, Y, "transpose it"),
        (X[:, 0], Y, "must be 2-D"),
        (X[:, :0], Y, r"0 feature\(s\)"),
        (X.astype(str), Y, "has text"),
        (X * 1j, Y, "Complex"),
        (pd.DataFrame(X).assign(id="a"), Y, "Column 'id' of X"),
        (np.where(X[3, 35] == X, -np.inf, X), Y, "row 3, column 35. Was a zero logged"),
        (X, ["a"] * 10, "only one class"),
        (X, [*Y[:9], np.nan], "missing .* position 9"),
        (X, [*Y[:9], None], "missing .* position 9"),
        (X, [*Y[:9], pd.NA], "missing .* position 9"),
        (X, pd.Series([*Y[:9], None], dtype="string"), "missing .* position 9"),
        (X, [*Y[:9], 1], "mixes text"),
        (X, np.arange(10) / 4, "continuous"),
        (X, np.arange(10), "outcome='numeric'"),
        (X, "wt", "one entry for each sample"),
    ],
)
def test_bad_data_is_refused(test, values, y, message):
    with pytest.raises(ValueError, match=message):
        test(values, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistic": "t"}, "statistic must be one of"),
        ({"s0": -1}, "s0 must be"),
        ({"n_permutations": 0}, "n_permutations must be"),
        ({"n_threads": 0}, "n_threads must be"),
        ({"rng": 1.5}, "rng must be"),
        ({"maxt": "no"}, "maxt must be True or False"),
        ({"reference": "x"}, "reference='x' is not among"),
        ({"permutations": np.zeros((2, 10), int)}, "Row 0 of permutations"),
        ({"permutations": np.arange(10)}, r"shape \(B, 10\)"),
        ({"pairs": np.arange(10) % 2}, "one sample of each class"),
        ({"strata": Y}, "does not vary"),
        ({"strata": np.arange(10) // 5, "permutations": [np.arange(10)[::-1]]}, "within strata"),
        ({"pairs": np.arange(10) // 2, "permutations": [np.argsort(Y)]}, "within pairs"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        permutation_test(X, Y, **options)


def test_options_that_are_off_give_none_and_the_table_names_its_fdr():
    result = permutation_test(X, Y, pool_null=False, maxt=False)
    assert result.pooled_pvalue is result.maxt_pvalue is None
    assert "fdr_from_pvalue" in result.to_frame()
    assert "fdr_from_pooled_pvalue" in permutation_test(X, Y).to_frame()


def test_seeds_of_each_kind():
    run = partial(permutation_test, X, Y, n_permutations=99)
    for make in (int, np.random.default_rng, np.random.RandomState):
        assert_array_equal(run(rng=make(1)).pvalue, run(rng=make(1)).pvalue)
        assert (run(rng=make(1)).pvalue != run(rng=make(2)).pvalue).any()


@pytest.mark.parametrize("test", [permutation_test, sam])
def test_memory_does_not_grow_with_relabellings_or_copy_x(test):
    values, peaks = np.random.default_rng(0).normal(size=(30, 1000)), []
    for count in (8192, 40_960):
        tracemalloc.start()
        test(values, np.arange(30) < 13, n_permutations=count, rng=0, n_threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0] < 25e6
