"""Learning from matches in memory. Held-out matches decide how many steps to take, if any."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, repeat

import numpy as np
import scipy.sparse as sp

from tml._core.maps import LinearMap
from tml._numerics.linalg.frame import leading_eigenvectors, row_span
from tml._ranking import descent, maps, tuning
from tml._ranking.descent import Descent
from tml._ranking.holdout import FEWEST_HELD_OUT, MOST_HELD_OUT, significant_best, validation_set
from tml._ranking.matches import Matches
from tml._ranking.softmax import Batch, make_batch

MOST_CANDIDATES = 4096
_QUERIES = 512  # In a step.
_WIDEST_DENSE = 1024
_N_FOLDS, _ENOUGH_HELD_OUT = 5, 240
_FEWEST_STEPS, _MOST_EPOCHS = 32, 3  # The descent may always go as far as the longer of these.
_NEGLIGIBLE_SHARE = 0.06  # Of the matches: to learn again with so few more is not worth the time.

Report = Callable[..., None]
Folds = list[tuple[np.ndarray, np.ndarray]]


def learn(known: Matches, start: LinearMap, n_threads: int, report: Report) -> LinearMap:
    """The best map, or `start` itself if none is clearly better."""
    folds = _folds(known.matches, len(known.rows))
    if not folds:
        return start
    rows, basis, width = maps.unit_images(start, known.rows), None, known.rows.shape[1]
    if len(rows) <= _WIDEST_DENSE:  # No step leaves the span of the rows.
        frame, coordinates = row_span(rows)
        rows, basis = coordinates, frame.basis
    descend = partial(_steps, step_length=descent.step_length(width), n_threads=n_threads, report=report)
    linear = _best_map(replace(known, rows=rows), folds, descend)
    if linear is None:
        return start
    if basis is not None:
        change = linear.matrix() - np.eye(len(rows))
        kept = leading_eigenvectors(change @ change.T, tuning.FIT_RANK if width > _WIDEST_DENSE else width)
        linear = LinearMap(basis @ kept, kept.T @ change @ basis.T, 1.0)
    return start.then(linear)


def _best_map(known: Matches, folds: Folds, descend: Callable[..., Iterator[Descent]]) -> LinearMap | None:
    validations = [validation_set(known, held_out) for held_out, _ in folds]
    runs = [filter(_is_checkpoint, descend(known, kept)) for _, kept in folds]
    before = np.concatenate([validation.scores(validation.rows) for validation in validations])
    most_steps = max(_FEWEST_STEPS, _MOST_EPOCHS * len(known.rows) / _QUERIES)
    gains: list[np.ndarray] = []
    for states in zip(*runs, strict=True):
        learned = zip(validations, map(descent.learned_map, states), strict=True)
        gains.append(np.concatenate([p.scores(linear(p.rows)) for p, linear in learned]) - before)
        n_worse = len(gains) - 1 - np.mean(gains, axis=1).argmax()
        if n_worse == 0:
            best = states[0]
        if n_worse > 0 or states[0]["n_steps"] >= most_steps:
            break
    if significant_best(np.array(gains)) is None:
        return None
    if len(folds[0][0]) > _NEGLIGIBLE_SHARE * len(folds[0][1]):
        n_steps = round(best["n_steps"] * _N_FOLDS / (_N_FOLDS - 1))  # More matches bear more steps.
        best = next(islice(descend(known, known.matches), n_steps - 1, None))
    return descent.learned_map(best)


def _is_checkpoint(state: Descent) -> bool:
    """After 1, 2, 4, 8, 12, 16, 24, 32, 48 steps, and so on."""
    count = state["n_steps"]
    return count.bit_count() == 1 or (count % 12 == 0 and (count // 12).bit_count() == 1)


def _folds(matches: np.ndarray, n_rows: int) -> Folds:
    """Held-out matches, and those to learn from. Rows are held out whole, as a new query would be.

    Each match belongs to its less matched end, and each such row gives one match, so that their scores
    are independent.
    """
    generator = np.random.default_rng(0)
    degrees, shuffled = np.bincount(matches.ravel(), minlength=n_rows), generator.permutation(matches)
    ends = np.where(degrees[shuffled[:, 0]] <= degrees[shuffled[:, 1]], *shuffled.T)
    held_out = generator.permutation(np.unique(ends, return_index=True)[1])
    if len(held_out) < FEWEST_HELD_OUT:
        return []
    folds, n_held_out = [], 0
    for fold in np.array_split(held_out[: _N_FOLDS * MOST_HELD_OUT], _N_FOLDS):
        kept = matches[~np.isin(matches, ends[fold]).any(axis=1)]
        if n_held_out < _ENOUGH_HELD_OUT and len(kept):
            folds.append((shuffled[fold], kept))
            n_held_out += len(fold)
    return folds


def _steps(
    known: Matches, matches: np.ndarray, step_length: float, n_threads: int, report: Report
) -> Iterator[Descent]:
    """The descent on `matches`, after each step."""
    n_rows, width = known.rows.shape
    # A held-out row must not be a candidate either, or it would be learned as everyone's non-match.
    usable = np.ones(n_rows, dtype=bool)
    usable[known.matches], usable[matches] = False, True
    non_matches = known.non_matches[usable[known.non_matches].all(axis=1)]
    sample = np.random.default_rng(0).permutation(np.flatnonzero(usable))[: 2 * _QUERIES]
    state = descent.begin(known.rows[sample], None if width <= _WIDEST_DENSE else tuning.FIT_RANK)
    for rows, batch in _batches(known.groups, np.flatnonzero(usable), matches, non_matches):
        state, loss = descent.step(state, known.rows[rows], batch, step_length, n_threads)
        report(loss=loss)
        yield state


def _batches(
    groups: np.ndarray, usable: np.ndarray, matches: np.ndarray, non_matches: np.ndarray
) -> Iterator[tuple[np.ndarray, Batch]]:
    """Without end: the rows of a step, and their `Batch`. Each end of a match takes its turn as the query."""
    generator, n_rows, matched = np.random.default_rng(0), len(groups), np.unique(matches)
    graphs = [_graph(pairs, n_rows) for pairs in (matches, non_matches)]

    def batch_of(queries: np.ndarray) -> tuple[np.ndarray, Batch]:
        lists = [graph[queries].tocoo() for graph in graphs]
        pairs = [np.column_stack([queries[listed.row], listed.col]) for listed in lists]
        rows = usable if len(usable) <= MOST_CANDIDATES else _candidates(usable, queries, pairs, generator)
        places = [rows.searchsorted(part[np.isin(part[:, 1], rows)]) for part in pairs]
        return rows, make_batch(groups[rows], len(rows), places[0], places[1])

    if len(matched) <= _QUERIES and len(usable) <= MOST_CANDIDATES:
        yield from repeat(batch_of(matched))
    while True:
        yield from map(batch_of, np.array_split(generator.permutation(matched), -(-len(matched) // _QUERIES)))


def _graph(pairs: np.ndarray, n_rows: int) -> sp.csr_array:
    both = np.concatenate([pairs, pairs[:, ::-1]])
    return sp.csr_array((np.ones(len(both), dtype=bool), tuple(both.T)), shape=(n_rows, n_rows))


def _candidates(
    usable: np.ndarray, queries: np.ndarray, pairs: list[np.ndarray], generator: np.random.Generator
) -> np.ndarray:
    """The queries, then their matches and non-matches, short lists first, then rows at random."""
    turns = []
    for part in pairs:
        _, owners, lengths = np.unique(part[:, 0], return_inverse=True, return_counts=True)
        turns.append(generator.random(len(part)) * lengths[owners])
    partners = np.concatenate(pairs)[np.argsort(np.concatenate(turns)), 1]
    wanted = np.concatenate([queries, partners, generator.choice(usable, MOST_CANDIDATES, replace=False)])
    return np.sort(wanted[np.sort(np.unique(wanted, return_index=True)[1])[:MOST_CANDIDATES]])
