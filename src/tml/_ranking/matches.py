"""Matches and non-matches: as the caller gave them, and among distinct queries and documents."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tml._kernels.sphere import gather_units
from tml._numerics.linalg.statistics import fingerprint_weights
from tml._numerics.runtime.memory import Rows, block_slices, float_dtype, read_rows

ABSENT = -1

RowFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Records:
    """Each of the (n, 3) `triplets` names a query, its match and its non-match, or has ABSENT there."""

    table: Rows
    triplets: np.ndarray
    is_whole_table: bool = False  # Whether it is all of the caller's rows, and not only these records'.

    def __len__(self) -> int:
        return len(self.triplets)

    def __getitem__(self, where: slice | np.ndarray) -> "Records":
        return replace(self, triplets=self.triplets[where])


@dataclass(frozen=True)
class Side:
    """The queries or the documents: some rows of a table, which are read only when they are needed."""

    table: Rows
    places: np.ndarray
    prints: np.ndarray  # Equal rows have equal fingerprints, and a zero row's is 0.
    is_unit: bool = False  # Whether the table holds float32 unit rows already.
    mapping: RowFunction | None = None  # Applied to the unit rows as they are read.

    @classmethod
    def of_rows(cls, table: Rows, places: np.ndarray) -> Self:
        return cls(table, places, row_prints(table, places))

    @classmethod
    def of_units(cls, rows: np.ndarray, prints: np.ndarray) -> Self:
        return cls(rows, np.arange(len(rows)), prints, is_unit=True)

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, where: slice | np.ndarray) -> Self:
        return replace(self, places=self.places[where], prints=self.prints[where])

    def read(self, where: slice | np.ndarray = slice(None)) -> np.ndarray:
        """A copy of those rows, at unit length in float32."""
        places = self.places[where]
        rows = self.table.take(places, axis=0) if self.is_unit else read_units(self.table, places)[0]
        return rows if self.mapping is None else self.mapping(rows)

    def sample(self, most: int) -> np.ndarray:
        return self.read(np.random.default_rng(0).permutation(len(self))[:most])


@dataclass(frozen=True)
class Matches:
    """Distinct (query, document) `pairs`, sorted by query and then by falling grade. A non-match has 0."""

    queries: Side
    documents: Side
    pairs: np.ndarray
    grades: np.ndarray

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, kept: np.ndarray) -> "Matches":
        """The pairs under a mask, and only the rows that they name."""
        (queries, first), (documents, second) = map(renumbered, self.pairs[kept].T)
        pairs = np.column_stack([first, second])
        return Matches(self.queries[queries], self.documents[documents], pairs, self.grades[kept])

    @cached_property
    def starts(self) -> np.ndarray:
        """Query i's pairs are pairs[starts[i]:starts[i + 1]]."""
        return self.pairs[:, 0].searchsorted(np.arange(len(self.queries) + 1))

    @cached_property
    def asked(self) -> np.ndarray:
        """The queries that have a match."""
        return np.flatnonzero(self.grades[self.starts[:-1]] > 0)

    @property
    def n_matches(self) -> int:
        return int(np.count_nonzero(self.grades))

    def sample(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The queries and the documents of some matches, row by row."""
        pairs = self.pairs[np.random.default_rng(0).permutation(np.flatnonzero(self.grades))[:most]]
        return self.queries.read(pairs[:, 0]), self.documents.read(pairs[:, 1])

    def without(self, held_out: np.ndarray) -> "Matches":
        """The pairs that name no row with these fingerprints, as a query or as a document."""
        queries, documents = (np.isin(side.prints, held_out) for side in (self.queries, self.documents))
        return self[~(queries[self.pairs[:, 0]] | documents[self.pairs[:, 1]])]


def read_units(table: Rows, named: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The named rows at unit length in float32, and a number that tells them apart. A zero row's is 0."""
    dtype = float_dtype(table)
    in_place = isinstance(table, np.ndarray) and table.flags.c_contiguous and table.flags.aligned
    if not (in_place and table.dtype == dtype):
        table, named = read_rows(table, named, dtype), np.arange(len(named))
    return gather_units(table, np.ascontiguousarray(named, np.int64), fingerprint_weights(table.shape[1]))


def row_prints(table: Rows, named: np.ndarray) -> np.ndarray:
    """Only the numbers of `read_units`."""
    prints = np.zeros(len(named))
    for where in block_slices(len(named), table.shape[1]):
        prints[where] = read_units(table, named[where])[1]
    return prints


def corpus_sample(table: Rows, most: int) -> Side:
    """Some distinct rows of a whole table. Nothing has checked those that no pair names."""
    n_rows = table.shape[0]
    side = Side.of_rows(table, np.sort(np.random.default_rng(0).choice(n_rows, min(most, n_rows), False)))
    side = side[np.unique(side.prints, return_index=True)[1]]
    return side[np.isfinite(side.prints) & (side.prints != 0)]


def renumbered(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rising rows that are named, and `indices` as positions among them."""
    if indices.dtype.kind != "i" or not 0 < indices.max(initial=0) < 4 * len(indices):
        return np.unique(indices, return_inverse=True)
    is_named = np.bincount(indices) > 0  # Far faster than a sort.
    return np.flatnonzero(is_named), (np.cumsum(is_named) - 1)[indices]


def distinct(queries: Side, documents: Side, pairs: np.ndarray, counts: np.ndarray, add: bool) -> Matches:
    """Equal rows become one, and a pair with a zero row is left out.

    A repeated pair gets the sum of its `counts` if `add`, and else the largest. All is ordered by value, so
    neither the order nor the form of the input has any effect.
    """
    usable = (queries.prints[pairs[:, 0]] != 0) & (documents.prints[pairs[:, 1]] != 0)
    sides, columns = [], []
    for side, named in zip((queries, documents), pairs[usable].T, strict=True):
        used, places = renumbered(named)
        _, first, distinct_places = np.unique(side.prints[used], return_index=True, return_inverse=True)
        sides.append(side[used[first]])
        columns.append(distinct_places[places])
    n_documents = max(len(sides[1]), 1)
    keys, places = renumbered(columns[0] * n_documents + columns[1])
    grades = np.zeros(len(keys))
    (np.add if add else np.maximum).at(grades, places, counts[usable])
    pairs = np.column_stack(np.divmod(keys, n_documents))
    order = np.lexsort((-grades, pairs[:, 0]))
    return Matches(sides[0], sides[1], pairs[order], grades[order])


def between_tables(queries: Rows, documents: Rows, pairs: np.ndarray, counts: np.ndarray | None) -> Matches:
    """`pairs` hold positions in the two tables. Without `counts`, each is a match, however often it comes."""
    (asked, first), (found, second) = map(renumbered, pairs.T)
    sides = Side.of_rows(queries, asked), Side.of_rows(documents, found)
    pairs = np.column_stack([first, second])
    return distinct(*sides, pairs, np.ones(len(pairs)) if counts is None else counts, counts is not None)


def within_table(records: Records) -> Matches:
    rows, pairs, grades = listed_pairs(records)
    return distinct(rows, rows, pairs, grades, add=False)


def listed_pairs(records: Records) -> tuple[Side, np.ndarray, np.ndarray]:
    """The named rows, the pairs among them, and their grades. A pair of a row with itself says nothing."""
    lists = [records.triplets[records.triplets[:, end] != ABSENT][:, [0, end]] for end in (1, 2)]
    named, places = renumbered(np.concatenate(lists).ravel())
    rows, pairs = Side.of_rows(records.table, named), places.reshape(-1, 2)
    grades = np.repeat([1.0, 0.0], [len(part) for part in lists])
    differ = rows.prints[pairs[:, 0]] != rows.prints[pairs[:, 1]]
    return rows, pairs[differ], grades[differ]
