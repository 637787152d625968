"""Matrices that are held in less room, against their dense forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tml._core.maps import Metric
from tml._kernels.eigen import eigh
from tml._streams import triangles


@given(seed=st.integers(0, 999), d=st.integers(1, 30), rank=st.integers(0, 12), repeats=st.integers(1, 2))
def test_a_metric_maps_rows_to_its_distances(seed, d, rank, repeats):
    rng = np.random.default_rng(seed)
    plain = 10 ** rng.uniform(-3, 3, d) * (rng.random(d) < 0.8)
    factor = np.tile(plain[:, None] * rng.normal(size=(d, rank)), repeats)
    metric, units = Metric(factor, plain), np.where(plain > 0, plain, 1)
    expected = (factor @ factor.T + np.diag(plain**2)) / np.outer(units, units)
    for linear in (metric.as_map()(np.eye(d)), metric.as_map().matrix()):
        assert_allclose(linear @ linear.T / np.outer(units, units), expected, atol=1e-6)


def test_the_first_columns_of_a_wide_map_are_its_longest_axes():
    factor = np.random.default_rng(0).normal(size=(20, 4))
    leading = Metric(factor, np.ones(20)).as_map().matrix(3)
    values, vectors = np.linalg.eigh(factor @ factor.T + np.eye(20))
    assert_allclose(np.abs(leading), np.abs(vectors * np.sqrt(values))[:, :-4:-1], atol=1e-12)


@given(side=st.integers(1, 20), rank=st.integers(1, 5))
def test_packed_triangles(side, rank):
    factor = np.random.default_rng(0).normal(size=(side, rank))
    packed = triangles.packed_product(factor)
    lower = triangles.unpack(packed)
    assert_allclose(np.tril(lower), np.tril(factor @ factor.T), atol=1e-13)
    assert_array_equal(triangles.pack(lower), packed)
    root = triangles.cholesky_in_place(triangles.add_to_diagonal(lower, 1.0))
    assert_allclose(root, np.linalg.cholesky(factor @ factor.T + np.eye(side)), atol=1e-12)


def test_an_indefinite_triangle_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        triangles.cholesky_in_place(-np.eye(2, order="F"))


@pytest.mark.parametrize("side", [5, 1001])
def test_eigenvectors_of_a_triangle_in_place(side):
    factor = np.random.default_rng(0).normal(size=(side, 40))
    values, vectors = eigh(triangles.unpack(triangles.packed_product(factor)), overwrite=True)
    assert_allclose(vectors * values @ vectors.T, factor @ factor.T, atol=1e-10)
    assert_allclose(vectors.T @ vectors, np.eye(side), atol=1e-10)
