import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from tml._kernels.spreading import spread


def arrays_of(W):
    graph = sp.csr_array(W)
    return graph.indptr.astype(np.int64), graph.indices.astype(np.int64), graph.data


@given(n=st.integers(1, 20), n_classes=st.integers(1, 20), n_steps=st.integers(0, 5), seed=st.integers(0, 99))
def test_it_takes_the_steps_of_the_dense_walk(n, n_classes, n_steps, seed):
    rng = np.random.default_rng(seed)
    W, seeds = rng.random((n, n)) * (rng.random((n, n)) < 0.2), rng.random((n, n_classes))
    trust = rng.choice([0, 0.6, 1], n)
    degrees, scores = W.sum(axis=1, keepdims=True), seeds
    followed = trust[:, None] * (degrees > 0)
    for _ in range(n_steps):
        scores = followed * (W @ scores) / np.maximum(degrees, 1e-99) + (1 - followed) * seeds
    np.testing.assert_allclose(spread(*arrays_of(W), seeds, trust, n_steps), scores, atol=1e-14)


def test_a_graph_of_other_rows_is_refused():
    with pytest.raises(ValueError, match="one row for each"):
        spread(*arrays_of(np.ones((3, 3))), np.ones((2, 2)), np.ones(2), 1)
