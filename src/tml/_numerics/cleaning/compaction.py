"""Very wide rows that use few of their columns, as hashed text does, made as narrow as what they use.

The columns in use are kept. The others are hashed, with signs, into a few buckets that follow them, so that
words which a fit never saw still count in plain distance. Without buckets they are dropped. Both are linear.
"""

from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import numpy as np
import scipy.sparse as sp

from tml._numerics.runtime.dask_tasks import is_dask
from tml._numerics.runtime.memory import Rows, block_slices, float_dtype, read_rows, require_memory

N_BUCKETS = 1024
_WIDEST_KEPT = 4096  # Up to the width of the widest embeddings, empty columns cost little.


class Compaction(TypedDict):
    columns: Annotated[np.ndarray, "int[*]"]  # Those in use, rising.
    n_buckets: int


def choose_compaction(
    tables: list[Rows], n_buckets: int, *, also_used: list[np.ndarray] | None = None, least_width: int = 1
) -> Compaction | None:
    """For the columns that any of the tables uses, or None unless that at least halves their width."""
    n_features = tables[0].shape[1]
    if n_features <= _WIDEST_KEPT or any(map(is_dask, tables)):
        return None
    used, most = np.zeros(n_features, dtype=bool), n_features // 2 - n_buckets
    for columns in also_used or ():
        used[columns] = True
    for X in tables:
        if sp.issparse(X):
            used[X.indices[X.data != 0]] = True
            continue
        for where in block_slices(*X.shape):
            used |= X[where].any(axis=0)
            if np.count_nonzero(used) > most:
                return None
    columns = np.flatnonzero(used)
    if len(columns) > most or 2 * least_width > n_features:
        return None
    return Compaction(columns=columns, n_buckets=max(n_buckets, least_width - len(columns)))


def compact_width(compaction: Compaction | None, n_features: int) -> int:
    return n_features if compaction is None else len(compaction["columns"]) + compaction["n_buckets"]


def compact(X: Rows, compaction: Compaction | None) -> Rows:
    """All the rows at once, as a sparse table."""
    if compaction is None:
        return X
    if not sp.issparse(X):
        dense = (read_rows(X, where, float_dtype(X)) for where in block_slices(*X.shape))
        X = sp.vstack([sp.csr_array((0, X.shape[1]), dtype=float_dtype(X)), *map(sp.csr_array, dense)], "csr")
    places, signs = _places(X.indices, compaction)
    values, shape = X.data.astype(float_dtype(X)) * signs, (X.shape[0], compact_width(compaction, 0))
    narrow = sp.csr_array((values, places, X.indptr.copy()), shape)
    narrow.sum_duplicates()
    narrow.eliminate_zeros()
    return narrow


def compact_lazily(X: Rows, compaction: Compaction | None) -> Rows:
    """For a table of which only some rows will be read, through `read_rows`."""
    return X if compaction is None else _CompactRows(X, compaction)


def moved_factor(
    factor: np.ndarray, old: Compaction | None, new: Compaction | None, n_features: int
) -> np.ndarray:
    """The factor that does to rows under `new` what `factor` does under `old`. None is the whole width.

    `new` must keep every column that `old` keeps.
    """
    if old is None:
        return factor
    width = compact_width(new, n_features)
    require_memory(width * factor.shape[1], f"A dense map of {width:,} features", "Use transform instead.")
    places, signs = _places(np.arange(n_features) if new is None else new["columns"], old)
    moved = np.zeros((width, factor.shape[1]))
    moved[: len(places)] = factor[places]
    moved[: len(places)] *= signs[:, None]
    if new is not None and new["n_buckets"] == old["n_buckets"]:
        moved[len(places) :] = factor[len(old["columns"]) :]
    return moved


def check_compaction(compaction: Compaction, n_features: int) -> None:
    """Raise ValueError unless a stored one fits rows of this width."""
    edges = np.r_[-1, compaction["columns"], n_features]
    if (np.diff(edges) <= 0).any() or compaction["n_buckets"] < 0 or compact_width(compaction, 0) < 1:
        raise ValueError("the columns in use do not fit the model's features.")


@dataclass(frozen=True)
class _CompactRows:
    table: Rows
    compaction: Compaction

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape[0], compact_width(self.compaction, 0)

    @property
    def dtype(self) -> np.dtype:
        return self.table.dtype

    def __getitem__(self, rows: Any) -> sp.csr_array:
        part = self.table[rows]
        return compact(part if sp.issparse(part) else np.asarray(part), self.compaction)


def _places(columns: np.ndarray, compaction: Compaction) -> tuple[np.ndarray, np.ndarray]:
    """Where each of these columns goes, and its sign there, which is 0 if it is dropped."""
    kept, n_buckets = compaction["columns"], compaction["n_buckets"]
    places = np.searchsorted(kept, columns)
    is_kept = np.append(kept, -1)[places] == columns
    if n_buckets == 0:
        return places * is_kept, is_kept.astype(np.int8)
    turns, buckets = np.divmod(columns, n_buckets)
    signs = np.where(is_kept | (turns % 2 == 0), np.int8(1), np.int8(-1))
    return np.where(is_kept, places, len(kept) + buckets), signs
