from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tml._numerics.linalg.statistics import denoising_expectations, group_means
from tml._numerics.runtime import memory


@given(d=st.integers(1, 6), seed=st.integers(0, 99), one_rate=st.booleans())
def test_expectations_average_every_corrupted_copy(d, seed, one_rate):
    rng = np.random.default_rng(seed)
    X, rates = rng.normal(size=(7, d)), 0.3 if one_rate else rng.random(d)
    U, V = np.zeros((2, d, d))
    for kept in product([0, 1], repeat=d):
        chance, copy = np.where(kept, 1 - rates, rates).prod(), X * kept
        U += chance * X.T @ copy
        V += chance * copy.T @ copy
    assert_allclose(denoising_expectations(X.T @ X, rates), (U, V), atol=1e-12)


@pytest.mark.parametrize("layout", [np.asarray, np.float32, np.uint8, np.asfortranarray, sp.csr_array])
def test_statistics_add_up_over_blocks(layout, monkeypatch):
    monkeypatch.setattr(memory, "_BLOCK_VALUES", 35)
    rng = np.random.default_rng(0)
    X, groups = rng.integers(256, size=(60, 5)).astype(float), rng.choice([-1, 0, 1, 3], 60)
    counts, means = group_means(layout(X), groups, 4, n_threads=2)
    assert_array_equal(counts, [(groups == group).sum() for group in range(4)])
    assert_allclose(means[[0, 1, 3]], [X[groups == group].mean(axis=0) for group in (0, 1, 3)])
    assert not means[2].any()


def test_a_group_out_of_range_is_refused():
    with pytest.raises(ValueError, match="out of range"):
        group_means(np.ones((2, 2)), np.array([0, 2]), 2)
