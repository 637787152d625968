import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reference.perceptron import table_one
from tml._kernels.rank_one import rank_one_steps
from tml._numerics.linalg.perceptron import run_perceptron

STARTS = ["zero", "identity", "low rank", "indefinite"]


def start_matrix(kind, d, rng):
    noise = rng.normal(size=(d, d))
    return {
        "zero": np.zeros((d, d)),
        "identity": np.eye(d),
        "low rank": noise[:, :2] @ noise[:, :2].T,
        "indefinite": noise + noise.T,
    }[kind]


def assert_follows_table_one(start, X, pairs, signs, rate, margin):
    expected = table_one(start, X, pairs, signs, rate, margin)
    metric = run_perceptron(start, X, pairs, signs, rate, margin)
    size = max(np.abs(expected).max(), np.abs(start).max(), rate * np.abs(X).max() ** 2)
    np.testing.assert_allclose(metric, expected, rtol=0, atol=1e-9 * size)
    np.testing.assert_array_equal(metric, metric.T)


@pytest.mark.parametrize("kind", STARTS)
@pytest.mark.parametrize(("d", "n_pairs", "similar"), [(11, 5000, 0.5), (128, 2000, 0.03)])
def test_follows_table_one_over_thousands_of_pairs(kind, d, n_pairs, similar):
    rng = np.random.default_rng(0)
    X, pairs = rng.normal(size=(300, d)), rng.integers(300, size=(n_pairs, 2))
    signs = np.where(rng.random(n_pairs) < similar, 1, -1)
    assert_follows_table_one(start_matrix(kind, d, rng), X, pairs, signs, 0.01, 0.0)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    d=st.integers(1, 50),
    rank=st.integers(1, 50),
    kind=st.sampled_from(STARTS),
    rate=st.sampled_from([1e-3, 0.1, 10.0]),
    margin=st.sampled_from([0.0, 0.5, 2.0]),
    similar=st.sampled_from([0.1, 0.5, 1.0]),
    spread=st.sampled_from([0, 3]),
)
def test_follows_table_one_on_any_data(seed, d, rank, kind, rate, margin, similar, spread):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(12, rank)) @ rng.normal(size=(rank, d)) * np.logspace(0, -spread, d)
    signs = np.where(rng.random(60) < similar, 1, -1)
    pairs = rng.integers(12, size=(60, 2))
    assert_follows_table_one(start_matrix(kind, d, rng), X, pairs, signs, rate, margin)


def test_repeated_eigenvalues_and_axis_aligned_pairs():
    rng = np.random.default_rng(0)
    X = np.vstack([np.zeros(20), 1.3 * np.eye(20)])
    pairs, signs = rng.integers(21, size=(500, 2)), rng.choice([-1, 1], 500)
    assert_follows_table_one(np.eye(20), X, pairs, signs, 0.7, 0.1)


def test_rounding_errors_left_from_a_larger_matrix_are_projected_away():
    differences = np.array([[2.0, 1.0, 1.0]])
    metric, _ = rank_one_steps(np.diag([1, -1e-6, -2e-6]), differences, np.ones(1, np.int8), 0.1, 0.0)
    assert np.linalg.eigvalsh(metric)[0] > -1e-14


def test_overflow_is_an_error():
    with pytest.raises(FloatingPointError, match="overflowed"):
        run_perceptron(np.eye(2), 1e200 * np.eye(2), np.array([[0, 1]]), np.array([1]), 0.01, 0.0)


def test_mismatched_shapes_are_refused():
    with pytest.raises(ValueError, match="as wide as the pairs"):
        rank_one_steps(np.eye(3), np.ones((2, 4)), np.ones(2, np.int8), 0.1, 0.0)
