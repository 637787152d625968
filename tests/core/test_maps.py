"""`LinearMap` and `Metric`, against plain matrices."""

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tml._core.maps import LinearMap, Metric

WIDTH = 14
seeds, kinds = st.integers(0, 999), st.sampled_from(["dense", "number", "vector", "identity"])


def random_map(rng, kind):
    """A map, and its matrix."""
    if kind == "identity":
        return LinearMap.identity(WIDTH), np.eye(WIDTH)
    if kind == "dense":
        return LinearMap(matrix := rng.normal(size=(WIDTH, WIDTH))), matrix
    rank, diagonal = rng.integers(1, 6), rng.uniform(0.5, 2, WIDTH if kind == "vector" else None)
    inward, outward = rng.normal(size=(WIDTH, rank)), rng.normal(size=(rank, WIDTH))
    return LinearMap(inward, outward, diagonal), inward @ outward + diagonal * np.eye(WIDTH)


@given(seeds, kinds, kinds)
def test_maps_apply_and_compose_as_their_matrices_do(seed, first_kind, second_kind):
    rng = np.random.default_rng(seed)
    (first, a), (second, b) = random_map(rng, first_kind), random_map(rng, second_kind)
    X = rng.normal(size=(5, WIDTH))
    assert_allclose(first(X), X @ a, atol=1e-12)
    assert_allclose(first.matrix(3), a[:, :3], atol=1e-12)
    assert_allclose(first.then(second).matrix(), a @ b, atol=1e-10)
    assert first(np.float32(X)).dtype == np.float32


@given(seeds, st.sampled_from([np.asarray, np.float32, sp.csr_array]))
def test_listed_rows_are_centred_first_and_scaled_last(seed, layout):
    rng = np.random.default_rng(seed)
    X, matrix, centre = np.float64(rng.integers(9, size=(20, 4))), rng.normal(size=(4, 3)), rng.normal(size=4)
    rows = rng.integers(20, size=7)
    expected = (X[rows] - centre) @ matrix
    found = LinearMap(matrix, centre=centre, unit_length=True).transform(layout(X), rows)
    assert_allclose(found, expected / np.linalg.norm(expected, axis=1, keepdims=True))


@given(seeds, kinds)
def test_principal_axes_keep_the_metric_and_fall_in_size(seed, kind):
    linear, matrix = random_map(np.random.default_rng(seed), kind)
    turned = linear.on_principal_axes(None).matrix()
    assert_allclose(turned @ turned.T, matrix @ matrix.T, atol=1e-9)
    assert_allclose(turned.T @ turned, np.diag(np.linalg.svdvals(matrix) ** 2), atol=1e-9)
    assert_allclose(linear.on_principal_axes(2).matrix(), turned[:, :2], atol=1e-12)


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
