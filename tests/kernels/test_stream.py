import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reference import stream as reference
from tml._kernels.stream import fold, pair_differences, scatter_pass
from tml._streams.triangles import unpack

FLOATS = st.sampled_from([np.float32, np.float64])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    n=st.sampled_from([0, 1, 63, 64, 65, 256, 700]),
    d=st.integers(1, 70) | st.sampled_from([384, 385, 386]),
    stored=FLOATS,
    work=FLOATS,
    similar=st.sampled_from([0.0, 0.3, 1.0]),
    thinning=st.sampled_from([1, 3]),
    stride=st.sampled_from([1, 16]),
)
def test_matches_the_plain_loop(seed, n, d, stored, work, similar, stride, thinning):
    rng = np.random.default_rng(seed)
    table, factor = (rng.normal(size=(30, d)) + 100).astype(stored), rng.normal(size=(d, d))
    metric = factor @ factor.T / d**2
    pairs, signs = rng.integers(30, size=(n, 2)), np.where(rng.random(n) < similar, 1, -1).astype(np.int8)
    distances, scatters, counts = scatter_pass(
        table, pairs, signs, 0.5, fold(metric, work), 0.5, stride, 0.7, thinning, seed % 2
    )
    expected = reference.scatter_pass(table, pairs, signs, 0.5, metric, 0.5, stride, 0.7, thinning)
    tolerance = 100 * np.finfo(work).eps
    np.testing.assert_allclose(distances, expected[0], rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(
        [unpack(half) for half in scatters], np.tril(expected[1]), rtol=0, atol=tolerance * n
    )
    np.testing.assert_array_equal(counts, expected[2])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [0, 50])
def test_differences_are_taken_in_float64(dtype, n):
    rng = np.random.default_rng(0)
    table, pairs = rng.normal(size=(9, 13)).astype(dtype), rng.integers(9, size=(n, 2))
    expected = table[pairs[:, 0]].astype(float) - table[pairs[:, 1]]
    np.testing.assert_array_equal(pair_differences(table, pairs), expected)


def test_float32_sums_are_kept_in_float64():
    # In float32, 2²⁴ + 1 rounds back to 2²⁴.
    n, table = 256 * 2**8, np.array([[0.0], [1.0], [4096.0 * 64]], np.float32)
    pairs = np.zeros((n, 2), np.int64)
    pairs[0, 0], pairs[256:, 0] = 2, 1
    _, scatters, _ = scatter_pass(
        table, pairs, np.ones(n, np.int8), 1.0, fold(np.eye(1), "f"), 1.0, 1, np.inf, 1, True
    )
    assert scatters[0, 0] == 2**36 + n - 256


@pytest.mark.parametrize(("width", "n_signs", "stride"), [(2, 4, 1), (3, 5, 1), (3, 4, 0)])
def test_mismatched_arguments_are_refused(width, n_signs, stride):
    pairs, signs = np.zeros((4, 2), np.int64), np.ones(n_signs, np.int8)
    with pytest.raises(ValueError, match="must be"):
        scatter_pass(np.ones((2, 3)), pairs, signs, 1.0, fold(np.eye(width), "d"), 1.0, stride, 4.0, 1, True)
