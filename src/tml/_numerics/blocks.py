"""Reading rows in blocks, so that memory-mapped, float32 and sparse input is never copied whole."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

# A checked table of rows: an ndarray or memory map of any real dtype, a CSR matrix, or a Dask array.
Rows: TypeAlias = Any

_BLOCK_VALUES = 2**20


def block_slices(n_rows: int, width: int) -> list[slice]:
    """Consecutive slices of about 8 MB each."""
    step = max(1, _BLOCK_VALUES // max(width, 1))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def read_rows(X: Rows, rows: slice | np.ndarray = slice(None), dtype: Any = np.float64) -> np.ndarray:
    """Dense, C-ordered rows of X. The result may be a view of X: do not write to it."""
    part = X[rows]
    return np.ascontiguousarray(part.toarray() if sp.issparse(part) else part, dtype=dtype)


def sparse_rows(X: Rows, rows: np.ndarray) -> sp.csr_array:
    """The listed rows of a sparse X, as float64."""
    return sp.csr_array(X[rows], dtype=np.float64)


def float_dtype(X: Rows) -> type:
    """The narrower of float32 and float64 that holds X exactly, if X holds floats; else float64."""
    return np.float32 if X.dtype.kind == "f" and X.dtype.itemsize <= 4 else np.float64


def row_blocks(X: Rows, rows: np.ndarray | None = None) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield (position, dense block) over X, or over the listed rows of X."""
    for where in block_slices(X.shape[0] if rows is None else len(rows), X.shape[1]):
        yield where, read_rows(X, where if rows is None else rows[where])
