import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reference.baselines import itml_sweeps
from tml._kernels.bregman import project


@given(st.integers(0, 999), st.integers(0, 40), st.integers(1, 19), st.integers(1, 50), st.floats(0.1, 10))
def test_any_block_size_gives_the_plain_sweeps(seed, n, d, block, gamma):
    random = np.random.default_rng(seed)
    differences, signs = random.normal(size=(n, d)), random.choice([1.0, -1.0], n)
    bounds = (0.5 * d, 2.0 * d)
    metric, duals, inverse_bounds = np.eye(d), np.zeros(n), 1 / np.where(signs > 0, *bounds)
    for _ in range(3):
        project(metric, differences, signs, duals, inverse_bounds, gamma, block)
    np.testing.assert_allclose(metric, itml_sweeps(differences, signs, bounds, gamma, 3), atol=1e-9)


@pytest.mark.parametrize(("d", "n_duals", "block"), [(3, 4, 1), (2, 3, 1), (2, 4, 0)])
def test_wrong_sizes_are_refused(d, n_duals, block):
    with pytest.raises(ValueError, match=r"must|needs"):
        project(np.eye(d), np.ones((4, 2)), np.ones(4), np.zeros(n_duals), np.ones(4), 1.0, block)
