"""The AVX2 product. The kernels pass it by on AVX-512, so it is compiled here and called directly."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

SOURCE = """
#include "tile_gemm.h"
#define ARGUMENTS m, n, k, alpha, a, a_row, a_column, b, b_row, beta, c, c_row
int can_run(void) { return has_avx2(); }
void float64(TML_GEMM_PARAMETERS(double)) { tile_gemm_double(ARGUMENTS); }
void float32(TML_GEMM_PARAMETERS(float)) { tile_gemm_float(ARGUMENTS); }
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("No C compiler.")
    path, headers = (
        tmp_path_factory.mktemp("gemm") / "gemm.so",
        Path(__file__).parents[2] / "src/tml/_kernels",
    )
    command = ["cc", "-O1", "-shared", "-fPIC", f"-I{headers}", "-o", path, "-x", "c", "-"]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    loaded = ctypes.CDLL(str(path))
    if not loaded.can_run():
        pytest.skip("No AVX2.")
    return loaded


@given(
    dtype=st.sampled_from(["float64", "float32"]),
    m=st.integers(1, 11),
    n=st.integers(1, 60),
    k=st.integers(1, 9) | st.integers(255, 258),
    beta=st.sampled_from([0, 1, -0.5]),
    order=st.sampled_from("CF"),
)
def test_it_matches_numpy_and_writes_only_its_tile(library, dtype, m, n, k, beta, order):
    rng = np.random.default_rng(0)
    a, b, c = (rng.normal(size=shape).astype(dtype) for shape in [(m, k), (k, n + 3), (m + 1, n + 9)])
    a, expected = np.array(a, order=order), c.copy()
    expected[:m, :n] = -2 * a @ b[:, :n] + beta * c[:m, :n]
    if beta == 0:
        c[:m, :n] = np.nan
    real, size, address = np.ctypeslib.as_ctypes_type(a.dtype), ctypes.c_ssize_t, ctypes.c_void_p
    product = getattr(library, dtype)
    product.argtypes = [size, size, size, real, address, size, size, address, size, real, address, size]
    steps = (k, 1) if order == "C" else (1, m)
    product(m, n, k, -2, a.ctypes.data, *steps, b.ctypes.data, n + 3, beta, c.ctypes.data, n + 9)
    assert_allclose(c, expected, atol=2000 * np.finfo(dtype).eps)
