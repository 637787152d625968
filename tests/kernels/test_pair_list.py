import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tml._kernels import pair_list


@given(
    seed=st.integers(0, 1000),
    width=st.integers(0, 19) | st.integers(0, 150),
    count=st.integers(0, 40),
    dtype=st.sampled_from([np.float64, np.float32]),
)
def test_distances_and_forces_match_a_loop(seed, width, count, dtype):
    generator = np.random.default_rng(seed)
    rows, pairs = generator.normal(size=(9, width)).astype(dtype), generator.integers(9, size=(count, 2))
    strengths = generator.normal(size=count) * generator.integers(2, size=count)
    distances, expected = np.ones(count), np.zeros(rows.shape)
    pair_list.squared_distances(rows, pairs, distances)
    links, cut = pair_list.links_by_row(pairs, 9), seed % 10
    forces = np.vstack([pair_list.forces(rows, *links, strengths, *part) for part in [(0, cut), (cut, 9)]])
    for (i, j), strength in zip(pairs, strengths, strict=True):
        expected[i] += strength * (rows[i] - rows[j])
        expected[j] += strength * (rows[j] - rows[i])
    tolerance = 200 * np.finfo(dtype).eps
    np.testing.assert_allclose(
        distances, ((rows[pairs[:, 0]] - rows[pairs[:, 1]]) ** 2).sum(axis=1), rtol=tolerance
    )
    np.testing.assert_allclose(forces, expected, atol=tolerance)


@given(seed=st.integers(0, 1000), count=st.integers(0, 30), smoothing=st.sampled_from([0.0, 0.05, 1.0]))
def test_hinge_matches_its_definition(seed, count, smoothing):
    generator = np.random.default_rng(seed)
    distances, signed, anchors = (
        2 * generator.random(count),
        generator.normal(size=count),
        generator.random(count),
    )
    slopes, strengths = np.empty((2, count))
    sums = pair_list.hinge(distances, signed, anchors, 0.4, smoothing, slopes, strengths)
    weights, signs = np.abs(signed), np.sign(signed)
    violations = 0.4 - signs * (1 - distances)
    expected = np.clip(anchors + violations / smoothing, 0, 1) if smoothing else 1.0 * (violations > 0)
    np.testing.assert_allclose([slopes, strengths], [expected, signed * expected], atol=1e-12)
    terms = [
        np.maximum(violations, 0),
        expected * violations - smoothing / 2 * (expected - anchors) ** 2,
        expected * (0.4 - signs),
        (expected > 0) & (expected < 1),
    ]
    np.testing.assert_allclose(sums, np.array(terms) @ weights, atol=1e-12)


def test_mismatched_shapes_are_refused():
    rows, pairs = np.zeros((3, 2)), np.zeros((4, 2), dtype=np.intp)
    with pytest.raises(ValueError, match="outputs"):
        pair_list.squared_distances(rows, pairs, np.zeros(3))
    links = pair_list.links_by_row(pairs, 3)
    with pytest.raises(ValueError, match="a range of them"):
        pair_list.forces(rows, *links, np.zeros(4), 0, 4)
    with pytest.raises(ValueError, match="for each strength"):
        pair_list.forces(rows, *links, np.zeros(3), 0, 3)
