"""Staying within memory: rows are read in blocks, and a job that cannot fit is refused before it allocates.

So memory-mapped, float32 and sparse input is never copied whole.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import psutil
import scipy.sparse as sp

# A checked table of rows: an ndarray or memory map of any real dtype, a CSR matrix, or a Dask array.
Rows: TypeAlias = Any

_BLOCK_VALUES = 2**20
# Where each version of cgroups is mounted, and the file of its limit.
_CGROUP_LIMITS = {"sys/fs/cgroup": "memory.max", "sys/fs/cgroup/memory": "memory.limit_in_bytes"}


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


@cache
def memory_limit(root: Path = Path("/")) -> int:
    """Bytes of physical memory, or the limit of a container or a batch job, which psutil does not know."""
    limits, groups = [psutil.virtual_memory().total], {Path()}
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in ("", "memory"):
                own = Path(path.lstrip("/"))
                groups |= {own, *own.parents}
    for group in groups:
        for mount, name in _CGROUP_LIMITS.items():
            with suppress(OSError, ValueError):
                limits.append(int((root / mount / group / name).read_text()))
    return min(limits)


def require_memory(n_values: float, what: str, cure: str) -> None:
    """Raise MemoryError if `n_values` float64 numbers exceed the machine's memory."""
    needed, limit = 8 * float(n_values), memory_limit()
    if needed > limit:
        raise MemoryError(
            f"{what} needs about {needed / 2**30:,.1f} GiB of memory, "
            f"but the limit on this machine is {limit / 2**30:,.1f} GiB. {cure}"
        )
