import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference.graph import dense_graph, pairwise_scatter
from tml import local_scaling_graph
from tml._kernels.graph import symmetric_graph
from tml._kernels.laplacian import laplacian_rows
from tml._numerics.neighbors.graph import graph_of_lists, laplacian_scatter
from tml._numerics.runtime import memory

SHAPES = {
    "n": st.integers(2, 40),
    "d": st.integers(1, 9),
    "k": st.integers(1, 12),
    "seed": st.integers(0, 99),
}


@given(**SHAPES)
def test_graph_matches_its_definition(n, d, k, seed):
    X = np.random.default_rng(seed).normal(size=(n, d))
    assert_allclose(local_scaling_graph(X, k).toarray(), dense_graph(X, k), rtol=1e-9)


@given(**SHAPES, dtype=st.sampled_from([np.float64, np.float32, np.uint8]))
def test_laplacian_scatter_is_the_sum_over_edges(n, d, k, seed, dtype):
    X = np.random.default_rng(seed).uniform(0, 255, size=(n, d)).astype(dtype)
    W = local_scaling_graph(X, k)
    assert_allclose(laplacian_scatter(X, W), pairwise_scatter(X.astype(float), W.toarray()), atol=1e-6)


def test_laplacian_scatter_ignores_offset_blocks_and_threads(monkeypatch):
    X = np.random.default_rng(0).normal(size=(90, 4))
    W = local_scaling_graph(X, 5)
    expected = laplacian_scatter(X, W)
    assert_allclose(laplacian_scatter(X + 1e6, W), expected, atol=1e-7)
    monkeypatch.setattr(memory, "_BLOCK_VALUES", 28)
    assert_allclose(laplacian_scatter(X, W), expected, atol=1e-11)
    assert_array_equal(laplacian_scatter(X, W, 3), laplacian_scatter(X, W, 1))


def test_copies_are_joined_with_weight_one():
    X = np.vstack([np.zeros((5, 2)), [[1, 0], [1, 1], [0, 2]]])
    W = local_scaling_graph(X, 3).toarray()
    assert set(W[:5, :5].ravel()) == {0, 1}
    assert not W.diagonal().any()
    assert W[5, 0] > 0
    assert_array_equal(local_scaling_graph(np.ones((3, 2)), 5).toarray(), 1 - np.eye(3))


def test_one_row_has_no_edge():
    W = local_scaling_graph([[1.0, 2.0]], 3)
    assert (W.shape, W.nnz) == ((1, 1), 0)


@pytest.mark.parametrize("change", [lambda X: X * 1e-8, lambda X: X * 1e8, sp.csr_matrix, np.asfortranarray])
def test_graph_ignores_units_and_layout(change):
    X = np.random.default_rng(1).normal(size=(30, 3))
    assert_allclose(local_scaling_graph(change(X), 4).toarray(), dense_graph(X, 4), rtol=1e-9)


@pytest.mark.parametrize(
    ("X", "k", "cause"),
    [([[np.nan], [1.0]], 1, "NaN"), ([[0.0], [1.0]], 0, "n_neighbors"), ([[0.0], [1.0]], 1.5, "n_neighbors")],
)
def test_bad_input_is_named(X, k, cause):
    with pytest.raises(ValueError, match=cause):
        local_scaling_graph(X, k)


def test_an_edge_takes_the_larger_of_its_two_weights_and_none_is_zero():
    squared, neighbors = np.array([[1.0], [4.0], [4.0], [1e12]]), np.array([[1], [0], [1], [2]])
    W = graph_of_lists(squared, neighbors)
    expected = np.zeros((4, 4))
    expected[0, 1], expected[1, 2] = np.exp([-1 / 2, -1])
    assert_allclose(W.toarray(), expected + expected.T)
    assert (W.nnz, W.indices.dtype) == (4, np.int32)


@given(**SHAPES)
def test_the_graph_is_in_canonical_form(n, d, k, seed):
    W = local_scaling_graph(np.random.default_rng(seed).integers(3, size=(n, d)), k)
    assert W.has_canonical_format
    assert (W != W.T).nnz == 0


@pytest.mark.parametrize("neighbors", [[[1], [2]], [[-1], [0]], [[1]]])
def test_kernel_refuses_neighbours_that_are_no_rows(neighbors):
    with pytest.raises(ValueError, match="neighbour"):
        symmetric_graph(np.ones((2, 1)), np.array(neighbors), 1.0)


def test_kernel_refuses_rows_out_of_range():
    graph = np.zeros(4, np.int64), np.zeros(0, np.int64), np.zeros(0)
    with pytest.raises(ValueError, match="run of rows"):
        laplacian_rows(*graph, np.ones((3, 2)), 2, np.empty((2, 2)))
