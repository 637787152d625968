import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.reference.rtml import moments
from tml._kernels.denoise import projected_expectations

SIZES = st.sampled_from([1, 5, 512, 530])  # The kernel takes 512 rows or features at a time.


@settings(max_examples=30, deadline=None)
@given(n=SIZES, d=SIZES, k=st.integers(1, 6), one_rate=st.booleans(), seed=st.integers(0, 99))
def test_expectations_are_those_of_the_features_projected(n, d, k, one_rate, seed):
    rng = np.random.default_rng(seed)
    X, P = rng.normal(size=(n, d)), rng.normal(size=(d, k))
    rates = np.full(d, 0.3) if one_rate else rng.random(d)
    S, U, V = moments(X, rates)
    found = projected_expectations(
        X @ P, None if one_rate else X * (1 - rates) @ P, P, rates, S.diagonal().copy()
    )
    assert_allclose(found, [P.T @ U @ P, P.T @ V @ P], rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("short", range(5))
def test_shapes_that_disagree_are_refused(short):
    arrays = [np.ones(shape) for shape in [(4, 2), (4, 2), (3, 2), 3, 3]]
    arrays[short] = arrays[short][..., 1:].copy()
    with pytest.raises(ValueError, match=r"Expected|shape"):
        projected_expectations(*arrays)
