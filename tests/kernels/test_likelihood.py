import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import logsumexp, softmax

from tml._kernels.likelihood import blend_loss, log_partition, nearest_columns, neighbor_losses

TABLES = {"n": st.integers(1, 300), "k": st.integers(1, 96), "seed": st.integers(0, 999)}


@given(**TABLES, levels=st.sampled_from([1, 3, 40, 10**6]))
def test_the_nearest_columns_are_those_of_a_stable_sort(n, k, seed, levels):
    rng, k = np.random.default_rng(seed), min(k, n)
    distances = rng.integers(levels, size=(4, n)).astype(np.float32) - 2
    distances[1, rng.random(n) < 0.8] = np.inf
    assert_array_equal(nearest_columns(distances, k), np.argsort(distances, axis=1, kind="stable")[:, :k])


def test_nan_gives_columns_all_the_same():
    distances = np.array([[np.nan] * 4, [np.nan, 2, np.nan, 1]], np.float32)
    assert_array_equal(nearest_columns(distances, 3), [[0, 1, 2], [3, 1, 0]])


@given(**TABLES)
def test_the_losses_are_those_of_soft_nearest_neighbours(n, k, seed):
    rng, k = np.random.default_rng(seed), min(k, n)
    distances, same = rng.normal(size=(5, n)).astype(np.float32), rng.integers(2, size=(5, n), dtype=np.uint8)
    sharpness, nearest = np.float32([0.5, 4, 90]), np.argsort(distances, axis=1)[:, :k]
    near, marks = (np.take_along_axis(table, nearest, 1) for table in (distances, same))
    expected = [-np.log((softmax(-s * near, axis=1) * marks).sum(axis=1) + 0.01).sum() for s in sharpness]
    assert_allclose(neighbor_losses(distances, same, k, sharpness, 0.01), expected, atol=1e-4)


SHAPES = st.tuples(st.integers(1, 4), st.integers(1, 9), st.integers(1, 21))


def assert_value_and_gradient(found, function, weights):
    assert found[0] == pytest.approx(function(weights), rel=1e-12, abs=1e-12)
    assert_allclose(found[1], approx_fprime(weights, function, 1e-7), rtol=1e-3, atol=1e-3)


@given(shape=SHAPES, seed=st.integers(0, 999), size=st.sampled_from([1, 100]))
def test_the_blend_loss_and_its_gradient(shape, seed, size):
    rng = np.random.default_rng(seed)
    distances, weights, same = rng.random(shape), size * rng.random(shape[0]), rng.random(shape[1:]).round()

    def loss(weights):
        return -np.log(
            (softmax(-np.tensordot(weights, distances, 1), axis=0) * same).sum(axis=0) + 0.01
        ).sum()

    assert_value_and_gradient(blend_loss(distances, weights, same, 0.01), loss, weights)


@given(shape=SHAPES, seed=st.integers(0, 999), size=st.sampled_from([1, 100]))
def test_the_log_partition_and_its_gradient(shape, seed, size):
    rng = np.random.default_rng(seed)
    features, (weights, offsets, counts) = rng.normal(size=shape), map(rng.random, shape)

    def total(weights):
        return counts @ logsumexp(np.tensordot(weights, features, 1) + offsets[:, None], axis=0)

    assert_value_and_gradient(log_partition(features, size * weights, offsets, counts), total, size * weights)


@pytest.mark.parametrize(
    "call",
    [
        lambda: nearest_columns(np.ones((2, 3), np.float32), 4),
        lambda: nearest_columns(np.ones((2, 200), np.float32), 97),
        lambda: neighbor_losses(
            np.ones((2, 3), np.float32), np.ones((2, 2), np.uint8), 1, np.float32([1]), 0
        ),
        lambda: blend_loss(np.ones((2, 3, 4)), np.ones(3), np.ones((3, 4)), 0),
        lambda: blend_loss(np.ones((2, 3, 4)), np.ones(2), np.ones((3, 3)), 0),
        lambda: log_partition(np.ones((2, 3, 4)), np.ones(2), np.ones(3), np.ones(3)),
    ],
)
def test_shapes_that_disagree_are_refused(call):
    with pytest.raises(ValueError, match=r"Expected|Cannot take"):
        call()
