import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reference import rules as reference
from tml._kernels.coverage import coverage_gains


def arguments(m, n, d):
    random = np.random.default_rng(0)
    candidates, rows = (
        random.normal(size=(count, d)).astype(np.float32) / np.float32(d**0.5) for count in (m, n)
    )
    return [candidates, rows, (rows**2).sum(axis=1), random.uniform(0, 0.3, n).astype(np.float32), 2.0]


@given(st.sampled_from([0, 1, 7, 256, 300]), st.sampled_from([0, 1, 33, 512, 1100]), st.integers(1, 20))
def test_the_gains_are_the_twins(m, n, d):
    candidates, rows, norms, *rest = arguments(m, n, d)
    expected = reference.coverage_gains(candidates, rows, *rest)
    np.testing.assert_allclose(coverage_gains(candidates, rows, norms, *rest), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("position", "spoil", "cause"),
    [
        (0, lambda candidates: candidates[:, :2].copy(), "columns"),
        (2, lambda norms: norms[1:], "one norm"),
        (3, lambda covered: covered[1:], "one cover"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(position, spoil, cause):
    given = arguments(4, 6, 3)
    given[position] = spoil(given[position])
    with pytest.raises(ValueError, match=cause):
        coverage_gains(*given)
