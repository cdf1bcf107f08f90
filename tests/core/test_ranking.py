import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastmix._core.ranking import largest


@given(st.integers(1, 2000), st.integers(1, 60), st.integers(1, 3000))
def test_largest_is_the_start_of_a_stable_sort(size, count, n_levels):
    scores = np.random.default_rng(size).integers(n_levels, size=size).astype(float)
    assert_array_equal(largest(scores, count), np.argsort(-scores, kind="stable")[:count])
