"""A learner's map of rows, apart from the learner: what a lazy array or a distance function holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from tml._inputs.containers import as_array
from tml._numerics.blocks import Rows, block_slices, float_dtype, read_rows
from tml._numerics.compaction import Compaction, compact_lazily
from tml._numerics.dask_tasks import is_dask
from tml._numerics.memory import require_memory


@dataclass(frozen=True)
class RowMap:
    embed: Callable[[np.ndarray], np.ndarray]  # Maps a dense float64 block.
    width: int
    compaction: Compaction | None = None  # What makes the rows narrow before `embed`.

    def apply(self, X: Rows, rows: np.ndarray | None = None, dtype: Any = None) -> np.ndarray:
        """Map checked rows, or only the listed ones. A whole Dask array is mapped lazily."""
        dtype = dtype or float_dtype(X)
        if is_dask(X) and rows is None:
            chunks, meta = (X.chunks[0], (self.width,)), np.empty((0, 0), dtype)
            return X.map_blocks(partial(self.apply, dtype=dtype), chunks=chunks, meta=meta)
        n_rows = X.shape[0] if rows is None else len(rows)
        require_memory(
            n_rows * self.width * np.dtype(dtype).itemsize / 8,
            f"An embedding of {n_rows:,} x {self.width:,} values",
            "Transform fewer rows at a time, or lower n_components.",
        )
        embedded, narrow = np.empty((n_rows, self.width), dtype), compact_lazily(X, self.compaction)
        for where in block_slices(n_rows, (narrow if sp.issparse(X) else X).shape[1]):
            embedded[where] = self.embed(read_rows(narrow, where if rows is None else rows[where]))
        return embedded

    def distance(self, n_features: int, u: Any, v: Any, squared: bool = False) -> float:
        u, v = as_array(u), as_array(v)
        if not np.size(u) == np.size(v) == n_features:
            raise ValueError(
                f"Each point must have {n_features} features; got {np.size(u)} and {np.size(v)}."
            )
        points = np.array([np.ravel(u), np.ravel(v)], dtype=np.float64)
        if not np.isfinite(points).all():
            raise ValueError("The points contain NaN or infinity.")
        first, second = self.embed(read_rows(compact_lazily(points, self.compaction)))
        return float(np.linalg.norm(first - second) ** (2 if squared else 1))
