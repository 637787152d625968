"""Matches and non-matches: as the caller gave them, among distinct unit rows, and joined into groups."""

from dataclasses import dataclass

import numpy as np

from tml._kernels.groups import chain_groups
from tml._kernels.sphere import gather_units
from tml._numerics.linalg.statistics import fingerprint_weights
from tml._numerics.runtime.memory import Rows, block_slices, float_dtype, read_rows
from tml._ranking import tuning

ABSENT = -1
_ROUNDS = 24
_SMALLEST_OVERGROWN = 64


@dataclass(frozen=True)
class Records:
    """Each of the (n, 3) `triplets` names a query, its match and its non-match, or has ABSENT there."""

    table: Rows
    triplets: np.ndarray

    def __len__(self) -> int:
        return len(self.triplets)

    def __getitem__(self, where: slice | np.ndarray) -> "Records":
        return Records(self.table, self.triplets[where])

    def compact(self) -> "Records":
        """The same over a copy of the rows that they name, with no value rounded."""
        named, triplets = _renumbered(self.triplets)
        return Records(read_rows(self.table, named, float_dtype(self.table)), triplets)


@dataclass(frozen=True)
class Matches:
    """Distinct float32 unit `rows`, and distinct (n, 2) pairs of them, each with its query first."""

    rows: np.ndarray
    matches: np.ndarray
    non_matches: np.ndarray
    groups: np.ndarray  # Rows of one group are not each other's negatives.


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


def distinct_matches(records: Records, *, cut_overgrown: bool = True) -> Matches:
    """All is ordered by value, so neither the order nor the form of the records has any effect.

    A row paired with itself or with a zero vector says nothing, and is left out.
    """
    table, (read, triplets) = records.table, _renumbered(records.triplets)
    prints = row_prints(table, read)
    _, first, places = np.unique(prints, return_index=True, return_inverse=True)
    places[prints == 0] = ABSENT
    triplets = np.append(places, ABSENT)[triplets]
    pairs = []
    for query, other in (triplets[:, :2].T, triplets[:, ::2].T):
        usable = (query != other) & (query != ABSENT) & (other != ABSENT)
        keys = np.unique(query[usable] * len(first) + other[usable])
        pairs.append(np.column_stack(np.divmod(keys, max(len(first), 1))))
    named, both = _renumbered(np.concatenate(pairs))
    rows = np.empty((len(named), table.shape[1]), np.float32)
    for where in block_slices(*rows.shape):
        rows[where] = read_units(table, read[first[named[where]]])[0]
    matches, non_matches = np.split(both, [len(pairs[0])])
    groups = (credible_groups if cut_overgrown else chain_groups)(matches, len(rows))
    return Matches(rows, matches, non_matches, groups)


def _renumbered(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rising rows that are named, and `indices` as positions among them."""
    named, places = np.unique(np.append(indices, ABSENT), return_inverse=True)
    return named[1:], places[:-1].reshape(indices.shape) - 1


def credible_groups(matches: np.ndarray, n_rows: int) -> np.ndarray:
    """The groups that chains of matches join, with an overgrown one cut into its densely matched parts.

    A few wrong matches among many join all rows, which would leave nothing to tell apart.
    """
    groups = chain_groups(matches, n_rows)
    sizes = np.bincount(groups)
    if sizes.max(initial=0) <= max(tuning.OVERGROWN * n_rows, _SMALLEST_OVERGROWN):
        return groups
    inside = groups == sizes.argmax()
    return np.where(inside, _communities(matches[inside[matches[:, 0]]], n_rows), groups)


def _communities(matches: np.ndarray, n_rows: int) -> np.ndarray:
    """Label propagation (Raghavan, Albert and Kumara 2007). Each community is named by one of its rows."""
    generator, labels = np.random.default_rng(0), np.arange(n_rows)
    rows, partners = np.concatenate([matches, matches[:, ::-1]]).T
    for _ in range(_ROUNDS):
        # Were all to move at once, queries and their matches would only swap labels.
        moves = (generator.random(n_rows) < 0.5)[rows]
        keys, votes = np.unique(rows[moves] * n_rows + labels[partners[moves]], return_counts=True)
        voters, offered = np.divmod(keys, n_rows)
        noisy, most = votes + generator.random(len(votes)), np.zeros(n_rows)
        np.maximum.at(most, voters, noisy)
        wins = noisy == most[voters]
        labels[voters[wins]] = offered[wins]
    return labels
