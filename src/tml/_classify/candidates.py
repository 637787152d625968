"""The candidates for a task's reference rows: without copies, in an order that depends on their values."""

from dataclasses import dataclass

import numpy as np

from tml._classify.rules import GUESSED, LABELLED, SOURCE
from tml._numerics.cleaning.rows import originals
from tml._numerics.cleaning.units import rough_units
from tml._numerics.linalg.statistics import fingerprints, order_by_value
from tml._numerics.runtime.memory import Rows, read_rows, row_blocks

_MOST_VALUES = 2**22  # Copies in a larger table are sought in a sketch of it.
_SKETCH_WIDTH = 32
# Rows repeat by chance if this share of all possible rows occurs, or has a twin in another class.
_COMMON = 0.1


@dataclass(frozen=True)
class Candidates:
    rows: np.ndarray  # Of X.
    codes: np.ndarray  # Positions in `members`.
    weights: np.ndarray
    kinds: np.ndarray
    members: np.ndarray  # The classes that the task may have.
    positions: np.ndarray  # For each row of X, the candidate that stands for it, or -1.
    repeat_by_chance: bool  # The labelled rows do, and so all of them were kept.

    @property
    def n_classes(self) -> int:
        return len(self.members)


def gather(X: Rows, codes: np.ndarray, kinds: np.ndarray, n_threads: int) -> Candidates:
    """`codes` and `kinds` cover X, and a code of -1 leaves a row out."""
    members = _target_classes(*(codes[(codes >= 0) & (kinds == kind)] for kind in (LABELLED, SOURCE)))
    parts: list[np.ndarray] = []
    counts, positions, by_chance = [], np.full(len(codes), -1), False
    for kind in (LABELLED, GUESSED, SOURCE):
        if len(rows := np.flatnonzero((kinds == kind) & np.isin(codes, members))):
            values = _sketch(X, rows)
            order = order_by_value(values)
            rows, values = rows[order], values[order]
            first = np.arange(len(rows))
            if _repeat_by_chance(values, codes[rows]):
                by_chance |= kind == LABELLED
            else:
                first = originals(values / rough_units(values), codes[rows], n_threads)
            distinct, stand_ins, copies = np.unique(first, return_inverse=True, return_counts=True)
            positions[rows] = stand_ins + sum(map(len, parts))
            parts.append(rows[distinct])
            counts.append(copies / copies.mean())
    rows = np.concatenate(parts)
    local = np.searchsorted(members, codes[rows]).astype(np.int64)
    return Candidates(rows, local, np.concatenate(counts), kinds[rows], members, positions, by_chance)


def _target_classes(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The classes of the target's labels, or the sources' if so few labels could have missed the rest."""
    seen, (offered, counts) = np.unique(own), np.unique(others, return_counts=True)
    n_expected = np.sum((1 - counts / max(len(others), 1)) ** len(own))
    could_miss = len(offered) - len(seen) <= n_expected + 2 * np.sqrt(n_expected) + 1 / 2
    return offered if could_miss and np.isin(seen, offered).all() else seen


def _repeat_by_chance(X: np.ndarray, codes: np.ndarray) -> bool:
    """Whether equal rows are separate draws, which new rows will repeat, as in a table of categories."""
    _, first, groups = np.unique(fingerprints(X), return_index=True, return_inverse=True)
    if len(first) > (1 - _COMMON) * len(X):
        return False
    n_levels = 1 + np.count_nonzero(np.diff(np.sort(X[first], axis=0), axis=0), axis=0)
    is_mixed = np.isin(groups, groups[codes != codes[first][groups]])
    return bool(np.log(len(first) / _COMMON) > np.log(n_levels).sum() or is_mixed.mean() > _COMMON)


def _sketch(X: Rows, rows: np.ndarray) -> np.ndarray:
    if len(rows) * X.shape[1] <= _MOST_VALUES or X.shape[1] <= _SKETCH_WIDTH:
        return read_rows(X, rows)
    projection = np.random.default_rng(0).normal(size=(X.shape[1], _SKETCH_WIDTH))
    projection /= rough_units(read_rows(X, rows[:: -(-len(rows) * X.shape[1] // _MOST_VALUES)]))[:, None]
    return np.concatenate([block @ projection for _, block in row_blocks(X, rows)])
