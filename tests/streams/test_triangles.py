"""Packed triangles, against their dense forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tml._kernels.eigen import eigh
from tml._streams import triangles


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
