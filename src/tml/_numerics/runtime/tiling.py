"""How the products between two blocks of rows are cut into calls of gemm.

On AVX-512, OpenBLAS multiplies matrices of up to a million products in place, without first copying them into
its own layout, which saves a tile about a fifth of its time. Under any other BLAS, `tile_gemm.h` does
likewise if the processor has AVX2. Elsewhere large tiles spread that copy thin. Only this file chooses.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  # Its BLAS must be loaded before it can be described.
from threadpoolctl import threadpool_info

from tml._kernels.tile_product import has_own_gemm

_IN_PLACE_PRODUCTS = 10**6
_IN_PLACE_CORES = {"skylakex", "cooperlake", "sapphirerapids"}
_CACHE_LINE = 64
_HEIGHT, _WIDTH, _PANEL = 96, 256, 32


class Tiling(NamedTuple):
    height: int
    width: int
    panel: int  # Columns transposed together for one call; 0 leaves them as they are, in one call.
    depth: int  # Columns in one call that multiplies a tile by the columns' vectors.
    own_gemm: bool = False  # Whether `tile_gemm.h` multiplies, in place of BLAS.


class Buffers:
    """Outputs for gemm that start on a cache line and are used again, which spares their page faults."""

    def __init__(self, most_rows: int, width: int, dtype: np.dtype) -> None:
        self._width, self._dtype = width, dtype
        self._n_bytes = most_rows * width * dtype.itemsize + _CACHE_LINE
        self._spare: list[Any] = []

    def take(self, n_rows: int) -> np.ndarray:
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = np.empty(self._n_bytes, np.uint8)
        return np.ndarray((n_rows, self._width), self._dtype, memory, -memory.ctypes.data % _CACHE_LINE)

    def zeros(self, n_rows: int) -> np.ndarray:
        buffer = self.take(n_rows)
        buffer.fill(0)
        return buffer

    def give_back(self, buffer: np.ndarray) -> None:
        self._spare.append(buffer.base)


def choose_tiling(n_rows: int, d: int) -> Tiling:
    """The tiling for `n_rows` points of up to d coordinates against any number of others."""
    depth = _IN_PLACE_PRODUCTS // (_HEIGHT * d) // _PANEL * _PANEL
    if n_rows >= _PANEL and depth > 0 and _blas_works_in_place():
        return Tiling(_HEIGHT, _WIDTH, _PANEL, min(depth, _WIDTH))
    if n_rows >= _PANEL and d <= 512 and uses_own_gemm():
        return Tiling(_HEIGHT, 240, 48, 240, own_gemm=True)  # Whole strips of 12 or 24 columns.
    return Tiling(_WIDTH, _WIDTH, 0, _WIDTH)


def in_place_length(area: int) -> int:
    """How long a product's third side may be, if its other two span `area`, to be multiplied in place."""
    return _IN_PLACE_PRODUCTS // area if _blas_works_in_place() else 0


def uses_own_gemm() -> bool:
    return has_own_gemm() and not _blas_works_in_place()


def _blas_works_in_place() -> bool:
    return not _IN_PLACE_CORES.isdisjoint(_blas_cores())


@cache
def _blas_cores() -> set[str]:
    return {str(library.get("architecture")).lower() for library in threadpool_info()}
