"""Checks of a batch of matches: pairs with or without labels, or triplets."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from tml._inputs.containers import as_array
from tml._inputs.features import LARGEST_VALUE
from tml._inputs.pairs import check_pair_labels, check_tuples, tuple_array
from tml._numerics.blocks import Rows, block_slices, float_dtype, read_rows, sparse_rows
from tml._numerics.user_warnings import warn
from tml._ranking.matches import ABSENT, Records

_UNEVEN_SPREADS, _SAMPLE_VALUES = 100.0, 2**20


def check_matches(
    X: Any, y: Any, preprocessor: Any, n_features: int | None, labels: np.ndarray
) -> tuple[Records, np.ndarray]:
    """The records, with every row that they name checked, and the labels met so far."""
    X = tuple_array(X, triplets=True)
    table, indices = check_tuples(X, preprocessor, n_features, triplets=True)
    triplets, labels = as_triplets(indices, y, labels)
    check_named_rows(table, indices, by_row=X.ndim == 2 and not callable(preprocessor))
    return Records(table, triplets), labels


def as_triplets(indices: np.ndarray, y: Any, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A similar pair lacks its non-match, and a dissimilar one its match."""
    if indices.shape[1] == 3:
        if y is not None:
            raise ValueError("Triplets (query, match, non-match) take no y. Give y only with pairs.")
        return indices, labels
    triplets = np.column_stack([indices, np.full(len(indices), ABSENT)])
    if y is not None:
        signs, labels = check_pair_labels(y, len(indices), labels)
        triplets[signs < 0] = triplets[signs < 0][:, [0, 2, 1]]
    return triplets, labels


def check_named_rows(table: Rows, indices: np.ndarray, *, by_row: bool) -> None:
    """Only the rows that are named: a table may be too large to check whole."""
    dense = table.shape[0] <= indices.size
    named = np.flatnonzero(np.bincount(indices.ravel())) if dense else np.sort(indices.ravel())
    for where in block_slices(len(named), 8 * (1 if sp.issparse(table) else table.shape[1])):
        block = _values_of(table, named[where])
        squares = np.einsum("ij,ij->i", block, block)
        suspect = ~((squares > 1e-30) & (squares < 1e30))  # One product clears nearly every row.
        sizes = np.abs(block[suspect], dtype=np.float64).max(axis=1)
        is_bad = ~(sizes <= LARGEST_VALUE) | ((sizes > 0) & (sizes < 1 / LARGEST_VALUE))
        for row in named[where][suspect][is_bad]:
            place = f"Row {row} of preprocessor" if by_row else f"A point of X[{row // indices.shape[1]}]"
            raise ValueError(
                f"{place} holds NaN or infinity, or its largest value is outside 1e-100 to 1e100."
            )


def _values_of(table: Rows, rows: np.ndarray) -> np.ndarray:
    """The listed rows. Of a sparse one, which may be very wide, only the size of its largest value."""
    if not sp.issparse(table):
        return read_rows(table, rows, float_dtype(table))
    return abs(sparse_rows(table, rows)).max(axis=1).toarray().reshape(-1, 1)


def warn_of_uneven_columns(records: Records, names: np.ndarray | None) -> None:
    """Cosine all but ignores the other columns, and no fit goes far enough to undo that."""
    queries = np.unique(records.triplets[:, 0])
    sample = read_rows(records.table, queries[:: -(-len(queries) * records.table.shape[1] // _SAMPLE_VALUES)])
    spreads = sample.std(axis=0)
    typical = np.median(spreads[spreads > 1e-6 * spreads.max()]) if spreads.any() else 0.0
    if len(wide := np.flatnonzero(spreads > _UNEVEN_SPREADS * typical)):
        warn(
            f"The columns {(wide if names is None else names[wide])[:10].tolist()} vary over "
            f"{_UNEVEN_SPREADS:.0f} times as much as the others, and dominate every cosine. If they are in "
            "other units, standardise the rows first, as with StandardScaler.",
        )


def split_batch(batch: Any) -> tuple[Any, Any]:
    """X and y from either X or (X, y). Two pairs in a list are told from (X, y) by their equal shapes."""
    if isinstance(batch, tuple | list) and len(batch) == 2:
        first, second = map(as_array, batch)
        if first.shape != second.shape:
            return first, batch[1]
    return batch, None
