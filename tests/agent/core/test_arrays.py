import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from heatcast.core.arrays import quantiles


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30), st.floats(0, 1))
def test_quantiles_are_numpys(values, share):
    table = np.array([values, values[::-1]]) * [[1], [2]]
    expected = np.quantile(table, [0, share, 1], axis=1)
    assert quantiles(table, [0, share, 1]) == approx(expected, abs=1e-6)
