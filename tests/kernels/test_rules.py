import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reference import rules as reference
from tml._kernels.rules import minima_and_sums

TILINGS = [(256, 256, 0, 256), (96, 256, 32, 64), (3, 5, 0, 1), (7, 8, 4, 4), (1, 1, 1, 1)]
TILINGS = [(*tiling, own_gemm) for tiling in TILINGS for own_gemm in (False, True)]


def arguments(m, n, d, k, seed=0):
    random = np.random.default_rng(seed)
    queries, references = random.normal(size=(m, d)), random.normal(size=(n, d))
    codes = random.integers(4, size=n)
    return [queries, references, (references**2).sum(axis=1), codes, 5, random.normal(size=(n, k)), 2.0]


@given(
    st.integers(0, 300), st.integers(0, 300), st.integers(1, 20), st.integers(0, 5), st.sampled_from(TILINGS)
)
def test_any_tiling_gives_the_twins_tables(m, n, d, k, tiling):
    queries, references, norms, *rest = arguments(m, n, d, k)
    found = minima_and_sums(queries, references, norms, *rest, tiling)
    for table, expected in zip(found, reference.minima_and_sums(queries, references, *rest), strict=True):
        np.testing.assert_allclose(table, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("position", "spoil", "cause"),
    [
        (0, lambda queries: queries[:, :2].copy(), "columns"),
        (2, lambda norms: norms[1:], "one norm"),
        (3, lambda codes: codes + 5, "out of range"),
        (3, lambda codes: codes - 5, "out of range"),
        (5, lambda coefficients: coefficients[1:], "one row of coefficients"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(position, spoil, cause):
    given = arguments(4, 6, 3, 2)
    given[position] = spoil(given[position])
    with pytest.raises(ValueError, match=cause):
        minima_and_sums(*given, TILINGS[0])
