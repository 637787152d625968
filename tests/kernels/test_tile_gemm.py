"""The product of tiles, by our own loops where the processor has AVX2, and by BLAS."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tml._kernels.tile_product import tile_product
from tml._numerics.runtime import tiling


@pytest.mark.parametrize("own", [True, False])
@given(
    dtype=st.sampled_from(["float64", "float32"]),
    m=st.integers(1, 11),
    n=st.integers(1, 60),
    k=st.integers(1, 9) | st.integers(255, 258),
    beta=st.sampled_from([0, 1, -0.5]),
    transpose=st.booleans(),
)
def test_it_matches_numpy_and_writes_only_its_tile(own, dtype, m, n, k, beta, transpose):
    rng = np.random.default_rng(0)
    a, b, c = (rng.normal(size=shape).astype(dtype) for shape in [(m, k), (k, n + 3), (m + 1, n + 9)])
    expected = c.copy()
    expected[:m, :n] = -2 * a @ b[:, :n] + beta * c[:m, :n]
    if beta == 0:
        c[:m, :n] = np.nan
    tile_product(own, transpose, -2, a.T.copy() if transpose else a, b, n, beta, c[:m])
    assert_allclose(c, expected, atol=2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("core", "has_avx2", "own_gemm", "panel"),
    [
        ("skylakex", True, False, 32),
        ("haswell", True, True, 48),
        ("none", True, True, 48),
        ("armv8", False, False, 0),
    ],
)
def test_the_tiles_suit_the_product_that_will_run(monkeypatch, core, has_avx2, own_gemm, panel):
    monkeypatch.setattr(tiling, "_blas_cores", lambda: {core})
    monkeypatch.setattr(tiling, "has_own_gemm", lambda: has_avx2)
    chosen = tiling.choose_tiling(1000, 64)
    assert (chosen.own_gemm, tiling.uses_own_gemm(), chosen.panel) == (own_gemm, own_gemm, panel)
