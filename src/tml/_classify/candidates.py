"""The candidates for a task's reference rows, in an order that depends on their values, and their copies."""

from dataclasses import dataclass

import numpy as np

from tml._classify.views import LABELLED, SOURCE, UNLABELLED
from tml._numerics.cleaning.rows import originals
from tml._numerics.cleaning.units import rough_units
from tml._numerics.linalg.statistics import fingerprints, order_by_value
from tml._numerics.runtime.memory import Rows, read_rows, row_blocks

_MOST_VALUES = 2**22  # Copies in a larger table are sought in a sketch of it.
_SKETCH_WIDTH = 32
MOST_UNLABELLED = 8192
# Rows repeat by chance if this share of all possible rows occurs, or has a twin in another class.
_COMMON = 0.1


@dataclass(frozen=True)
class Candidates:
    rows: np.ndarray  # Of X: the labelled target rows, then the sources', then the unlabelled ones.
    codes: np.ndarray  # Positions in `members`, or -1.
    weights: np.ndarray  # By the copies that a row stands for. 0 for those, and for unlabelled rows.
    stand_ins: np.ndarray  # The candidate that stands for each.
    kinds: np.ndarray
    members: np.ndarray  # The classes that the task may have.
    repeat_by_chance: bool  # The labelled rows do, and so each stands for itself.
    copy_log_odds: float  # That a row which recurs does so with the same label.


def gather(X: Rows, codes: np.ndarray, kinds: np.ndarray, n_threads: int) -> Candidates:
    """`codes` and `kinds` cover X, and a kind of -1 leaves a row out."""
    members = _target_classes(codes[kinds == LABELLED], codes[kinds == SOURCE])
    parts, by_chance, n_repeats, n_conflicts = [], False, 0, 0
    for kind in (LABELLED, SOURCE, UNLABELLED):
        if len(rows := np.flatnonzero((kinds == kind) & (np.isin(codes, members) | (kind == UNLABELLED)))):
            values = _sketch(X, rows)
            order = order_by_value(values)
            rows, values, first = rows[order], values[order], np.arange(len(rows))
            if kind != UNLABELLED and _repeat_by_chance(values, codes[rows]):
                by_chance |= kind == LABELLED
            else:
                first = originals(values / rough_units(values), codes[rows], n_threads)
            copies = np.bincount(first, minlength=len(rows))
            if kind == UNLABELLED:
                rows = rows[copies > 0][:: -(-np.count_nonzero(copies) // MOST_UNLABELLED)]
                parts.append((rows, np.zeros(len(rows)), np.full(len(rows), -1)))
                continue
            parts.append(
                (rows, copies / copies[copies > 0].mean(), first + sum(len(part[0]) for part in parts))
            )
            n_repeats += np.sum(copies == 0)
            n_conflicts += np.sum(np.diff(np.sort(fingerprints(values)[copies > 0])) == 0)
    rows, weights, stand_ins = map(np.concatenate, zip(*parts, strict=True))
    local = np.where(codes[rows] < 0, -1, np.searchsorted(members, codes[rows]))
    log_odds = float(np.log(max((n_repeats + 1) / (n_conflicts + 1), 1)))
    return Candidates(rows, local, weights, stand_ins, kinds[rows], members, by_chance, log_odds)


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
