"""Matches and non-matches: as the caller gave them, and among distinct unit rows."""

from dataclasses import dataclass

import numpy as np

from tml._numerics.blocks import Rows, block_slices, row_blocks
from tml._numerics.sampling import fingerprints
from tml._numerics.units import unit_rows

ABSENT = -1


@dataclass(frozen=True)
class Records:
    """Each of the (n, 3) `triplets` names a query, its match and its non-match, or ABSENT, in a checked table."""

    table: Rows
    triplets: np.ndarray

    def __len__(self) -> int:
        return len(self.triplets)

    def __getitem__(self, where: slice | np.ndarray) -> "Records":
        return Records(self.table, self.triplets[where])

    def compact(self) -> "Records":
        """The same over a table of their own, of float32 unit rows."""
        named, triplets = _renumbered(self.triplets)
        table = np.empty((len(named), self.table.shape[1]), np.float32)
        for where, block in row_blocks(self.table, named):
            table[where] = unit_rows(block)
        return Records(table, triplets)


@dataclass(frozen=True)
class Matches:
    """Distinct float32 unit `rows`, and distinct (n, 2) pairs of them, each with its query first."""

    rows: np.ndarray
    matches: np.ndarray
    non_matches: np.ndarray


def joined(parts: list[Records]) -> Records:
    """Compact records, one after another."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(len(part.table) for part in parts[:-1])])
    triplets = [
        np.where(part.triplets == ABSENT, ABSENT, part.triplets + start)
        for part, start in zip(parts, starts, strict=True)
    ]
    return Records(np.concatenate([part.table for part in parts]), np.concatenate(triplets))


def distinct_matches(records: Records) -> Matches:
    """From compact records. All is ordered by value, so neither their order nor their form has any effect.

    A row paired with itself or with a zero vector says nothing, and is left out.
    """
    table = records.table
    prints = np.zeros(len(table))
    for where in block_slices(*table.shape):
        prints[where] = fingerprints(table[where].astype(np.float64))
    _, first, places = np.unique(prints, return_index=True, return_inverse=True)
    places[prints == 0] = ABSENT
    triplets = np.append(places, ABSENT)[records.triplets]
    pairs = []
    for query, other in (triplets[:, :2].T, triplets[:, ::2].T):
        usable = (query != other) & (query != ABSENT) & (other != ABSENT)
        keys = np.unique(query[usable] * len(first) + other[usable])
        pairs.append(np.column_stack(np.divmod(keys, max(len(first), 1))))
    named, both = _renumbered(np.concatenate(pairs))
    return Matches(table[first[named]], both[: len(pairs[0])], both[len(pairs[0]) :])


def _renumbered(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rising rows that are named, and `indices` as positions among them."""
    named, places = np.unique(np.append(indices, ABSENT), return_inverse=True)
    return named[1:], places[:-1].reshape(indices.shape) - 1
