import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastmix.fdr import adjust, beta_mixture, local_fdr, qvalue
from tests.reference import fdr as reference

METHODS = ["bh", "by", "holm", "bonferroni"]
awkward = st.sampled_from([np.nan, -0.0, 1.0, 0.01, np.nextafter(0.01, 1), np.nextafter(0.01, 0)])


@pytest.mark.kernel
@given(st.lists(st.floats(0, 1) | awkward, max_size=40), st.sampled_from(METHODS))
def test_against_the_definitions(p, method):
    assert_allclose(
        adjust(p, method), reference.adjust(np.array(p), method), rtol=1e-14, atol=1e-300
    )


def test_values_that_differ_only_in_their_last_bits():
    p = 1e-4 + np.spacing(1e-4) * np.random.default_rng(0).permutation(2000)
    assert_allclose(adjust(p, "holm"), reference.adjust(p, "holm"), rtol=1e-15)


def test_ten_pvalues():
    p = [0.00017, 0.00448, 0.00671, 0.00907, 0.01220, 0.33626, 0.39341, 0.53882, 0.58125, 0.98617]
    assert [np.sum(adjust(p, method) <= 0.05) for method in ("bonferroni", "bh")] == [2, 5]


def test_nan_is_no_test():
    assert_allclose(adjust([0.01, np.nan, 0.04]), [0.02, np.nan, 0.04])


def test_qvalue_without_large_pvalues():
    p = [0.001, 0.02, 0.2, 0.5, 0.8]
    with pytest.warns(UserWarning, match="set to 1"):
        result = qvalue(p)
    assert result.pi0 == 1
    assert_allclose(result.qvalue, adjust(p))


@pytest.mark.parametrize("method", [qvalue, local_fdr, beta_mixture])
def test_names_and_gaps_pass_through(method):
    p = pd.Series(np.random.default_rng(0).random(500) ** 2, [f"g{i}" for i in range(500)])
    gappy = pd.concat([pd.Series({"gap": np.nan}), p])
    table = method(gappy).to_frame()
    assert table.iloc[0].isna().all()
    pd.testing.assert_frame_equal(table.iloc[1:], method(p).to_frame())


@pytest.mark.parametrize(
    "method", [adjust, lambda p: adjust(p, "bonferroni"), qvalue, local_fdr, beta_mixture]
)
@pytest.mark.parametrize(
    ("p", "message"), [([0.1, 1.2], r"p\[1\] is 1.2"), ([-1], "is -1"), ([[0.1]], "1-D")]
)
def test_bad_pvalues_are_refused(method, p, message):
    with pytest.raises(ValueError, match=message):
        method(p)
