"""A copy of a stream's latest pairs, kept so that they can be learned again in random order."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from tml._numerics.runtime.memory import float_dtype, read_rows
from tml._streams.rule import PairBatch

_MOST_PAIRS, _MOST_VALUES = 2**18, 2**24

# Rows, the pairs among them, and their signs.
Part = tuple[
    Annotated[np.ndarray, "float[*, d]"], Annotated[np.ndarray, "int[n, 2]"], Annotated[np.ndarray, "int[n]"]
]


def capacity(width: int) -> int:
    """In pairs. On very wide rows it is 0: the rule's first steps take as many pairs at once as would fit."""
    n_pairs = min(_MOST_VALUES // width, _MOST_PAIRS)
    return n_pairs if n_pairs >= 4 * width else 0


def copied(batch: PairBatch) -> Part:
    rows = batch.rows()
    return (
        read_rows(batch.table, rows, float_dtype(batch.table)),
        rows.searchsorted(batch.pairs),
        batch.signs.copy(),
    )


def tidied(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    """Short parts are joined into longer ones, so that there are few, and no pair is copied often."""
    while len(parts) > 1 and 2 * len(parts[-1][2]) > len(parts[-2][2]):
        both = as_batch(parts[-2:])
        parts = (*parts[:-2], (both.table, both.pairs, both.signs))
    return parts


def as_batch(parts: Sequence[Part]) -> PairBatch:
    tables, pairs, signs = zip(*parts, strict=True)
    firsts = np.cumsum([0, *map(len, tables[:-1])])
    return PairBatch(
        np.concatenate(tables) if tables[1:] else tables[0],
        np.concatenate([own + first for own, first in zip(pairs, firsts, strict=True)], dtype=np.int64),
        np.concatenate(signs, dtype=np.int8),
    )


def check_parts(parts: Sequence[Part]) -> None:
    if not all(((pairs >= 0) & (pairs < len(table))).all() for table, pairs, _ in parts):
        raise ValueError("a stored pair names a row that is not there.")
