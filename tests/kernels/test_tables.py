import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tml._kernels.tables import column_summary, count_votes


@given(seed=st.integers(0, 1000), n=st.integers(1, 30), d=st.integers(1, 20), level=st.sampled_from([0, 1e6]))
def test_the_summary_is_numpys(seed, n, d, level):
    rows = np.random.default_rng(seed).normal(level, size=(n, d))
    np.testing.assert_allclose(column_summary(rows), [rows.min(axis=0), rows.max(axis=0), rows.std(axis=0)])


@given(seed=st.integers(0, 1000), n=st.integers(0, 9), k=st.integers(0, 9))
def test_the_votes_are_summed_by_class(seed, n, k):
    rng = np.random.default_rng(seed)
    codes, weights = rng.integers(-1, 4, (n, k)), rng.random((n, k))
    expected = (weights[:, :, None] * (codes[:, :, None] == np.arange(4))).sum(axis=1)
    np.testing.assert_allclose(count_votes(codes, weights, 4), expected)


def test_what_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="at least one row"):
        column_summary(np.zeros((0, 3)))
    with pytest.raises(ValueError, match="weight for each vote"):
        count_votes(np.zeros((2, 3), np.int64), np.ones((2, 2)), 2)
    with pytest.raises(ValueError, match="not there"):
        count_votes(np.full((2, 3), 2, np.int64), np.ones((2, 3)), 2)
