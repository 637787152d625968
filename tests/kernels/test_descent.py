import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tml._kernels.descent import lbfgs_direction, private_share
from tml._kernels.eigen import eigh, leading_eigh


@given(seed=st.integers(0, 1000), slots=st.lists(st.integers(0, 3), unique=True))
def test_the_direction_is_that_of_dense_bfgs_updates(seed, slots):
    generator = np.random.default_rng(seed)
    steps, gradient, scaling = (
        generator.normal(size=(4, 6)),
        generator.normal(size=6),
        generator.random(6) + 0.1,
    )
    changes = steps * (generator.random(6) + 0.5)
    curvatures = (steps * changes).sum(axis=1)
    inverse = np.diag(scaling)
    if slots:
        inverse *= curvatures[slots[-1]] / (changes[slots[-1]] ** 2 @ scaling)
    for slot in slots:
        left = np.eye(6) - np.outer(steps[slot], changes[slot]) / curvatures[slot]
        inverse = left @ inverse @ left.T + np.outer(steps[slot], steps[slot]) / curvatures[slot]
    direction = lbfgs_direction(gradient, scaling, steps, changes, curvatures, slots)
    np.testing.assert_allclose(direction, -inverse @ gradient, atol=1e-10)


@given(
    seed=st.integers(0, 1000),
    outside=st.sampled_from([0.0, 1e-12, 1.0, 1e4]),
    smoothing=st.sampled_from([0.0, 0.1]),
)
def test_the_share_beats_a_grid(seed, outside, smoothing):
    generator = np.random.default_rng(seed)
    energies, overlaps = np.append(generator.random(3), outside), np.append(generator.dirichlet([1] * 3), 0)

    def value(t):
        return 2 / (1 - t) + (energies / (smoothing + t + (1 - t) * overlaps + 1e-100)).sum()

    best = min(value(t) for t in np.concatenate([np.logspace(-9, -1, 50), np.linspace(0, 0.999, 100)]))
    assert value(private_share(energies, overlaps, 2.0, smoothing)) <= best * (1 + 1e-12)


@given(seed=st.integers(0, 1000), size=st.integers(0, 12))
def test_eigh_matches_numpy(seed, size):
    matrix = np.random.default_rng(seed).normal(size=(size, size))
    matrix += matrix.T
    values, vectors = eigh(matrix)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix), atol=1e-12)
    np.testing.assert_allclose(vectors * values @ vectors.T, matrix, atol=1e-12)


def test_eigh_refuses_what_lapack_cannot_take():
    with pytest.raises(FloatingPointError, match="overflowed"):
        eigh(np.full((2, 2), np.nan))
    with pytest.raises(ValueError, match="square"):
        eigh(np.zeros((2, 3)))


@given(seed=st.integers(0, 1000), size=st.integers(1, 60), unit=st.sampled_from([0, 1e-200, 1, 1e200]))
def test_leading_eigh_is_the_end_of_the_spectrum(seed, size, unit):
    rng = np.random.default_rng(seed)
    k, rotation = rng.integers(1, size + 1), np.linalg.qr(rng.normal(size=(size, size)))[0]
    spectrum = np.sort(rng.integers(-3, 9, size))  # With ties.
    matrix = rotation * spectrum @ rotation.T
    values, vectors = leading_eigh(unit * matrix, k)
    np.testing.assert_allclose(values, unit * spectrum[-k:], atol=unit * 1e-12)
    np.testing.assert_allclose(unit * matrix @ vectors, vectors * values, atol=unit * 1e-12)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(k), atol=1e-12)


@pytest.mark.parametrize("k", [0, 3])
def test_leading_eigh_refuses_a_count_out_of_range(k):
    with pytest.raises(ValueError, match="Cannot find"):
        leading_eigh(np.eye(2), k)
