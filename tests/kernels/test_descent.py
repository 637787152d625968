import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reference.descent import dense_descent
from tml._kernels.descent import descend
from tml._kernels.eigen import eigh, leading_eigh, ridge_evidence


def bumpy_bowl(seed, dtype=np.float64):
    """Its curvature is negative in places, and far steps overflow."""
    stiffness = np.random.default_rng(seed).uniform(0.1, 30, 6)

    def objective(x):
        value = stiffness @ x**2 + np.cos(3 * x).sum() if np.abs(x).max() < 20 else np.nan
        return value, (2 * stiffness * x - 3 * np.sin(3 * x)).astype(dtype)

    return objective


def empty_memory(size, n=6, dtype=np.float64):
    return *np.zeros((2, size, n), dtype), np.zeros(size)


@given(seed=st.integers(0, 1000), size=st.integers(1, 4), budgets=st.lists(st.integers(1, 6), max_size=3))
def test_the_descent_is_that_of_dense_bfgs_updates(seed, size, budgets):
    generator, objective = np.random.default_rng(seed), bumpy_bowl(seed)
    ours = plain = generator.normal(size=6)
    scaling, memory, slots, history = generator.random(6) + 0.1, empty_memory(size), [], []
    for budget in budgets:  # The memory lasts from one call to the next.
        ours, used, slots = descend(objective, ours, scaling, *memory, slots, budget)
        plain, expected = dense_descent(objective, plain, scaling, history, size, budget)
        np.testing.assert_allclose(ours, plain, atol=1e-8)
        assert (used, len(slots)) == (expected, len(history))


def test_the_descent_keeps_float32_and_reaches_a_minimum():
    start, objective = np.ones(6, np.float32), bumpy_bowl(0, np.float32)
    point, _, _ = descend(objective, start, start, *empty_memory(4, dtype=np.float32), [], 60)
    assert point.dtype == np.float32
    assert np.abs(objective(point)[1]).max() < 0.02


@pytest.mark.parametrize(
    ("objective", "slots", "error"),
    [
        (lambda x: 1 / 0, [], ZeroDivisionError),
        (lambda x: (0.0, x[1:]), [], ValueError),
        (bumpy_bowl(0), [2], ValueError),
        (bumpy_bowl(0), [1, 1], ValueError),
    ],
)
def test_the_descent_passes_errors_on_and_refuses_what_does_not_fit(objective, slots, error):
    with pytest.raises(error):
        descend(objective, np.ones(6), np.ones(6), *empty_memory(2), slots, 5)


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


@given(seed=st.integers(0, 1000), size=st.integers(1, 70), rank=st.integers(0, 70), k=st.integers(1, 80))
def test_the_evidence_is_that_of_a_dense_solve(seed, size, rank, k):
    rng, ridges = np.random.default_rng(seed), np.array([0.01, 1, 20])
    factor, targets = rng.normal(size=(size, rank)), rng.normal(size=(size, k))
    shifted = factor @ factor.T + ridges[:, None, None] * np.eye(size)
    misfits, log_sizes = ridge_evidence(factor @ factor.T, targets, ridges)
    np.testing.assert_allclose(misfits, [np.vdot(targets, np.linalg.solve(A, targets)) for A in shifted])
    np.testing.assert_allclose(log_sizes, np.linalg.slogdet(shifted)[1], atol=1e-8)


@pytest.mark.parametrize("shape", [(2,), (3, 1), (2, 0)])
def test_the_evidence_refuses_targets_that_do_not_fit(shape):
    with pytest.raises(ValueError, match="target for each row"):
        ridge_evidence(np.eye(2), np.ones(shape), np.ones(1))
