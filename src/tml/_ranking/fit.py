"""Learning from matches in memory. Held-out matches say how many steps to take, if any."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
import scipy.sparse as sp

from tml._numerics.units import unit_rows
from tml._ranking import descent, maps, tuning
from tml._ranking.holdout import MOST_JUDGES, clear_winner, make_panel
from tml._ranking.maps import Map
from tml._ranking.matches import Matches
from tml._ranking.softmax import Contest, make_contest

MOST_CANDIDATES = 4096
_QUERIES = 512  # In a step.
_WIDEST_DENSE = 512
_N_FOLDS, _ENOUGH_JUDGES = 5, 240
_FEWEST_STEPS, _MOST_EPOCHS = 32, 3  # The descent may always go as far as the longer of these.
_NEGLIGIBLE_SHARE = 0.06  # Of the matches: to learn again with so few more is not worth the time.

Report = Callable[..., None]


def learn(known: Matches, groups: np.ndarray, start: Map, n_threads: int, report: Report) -> Map:
    """The best map, or `start` itself if none is clearly better."""
    rows = unit_rows(maps.apply(start, known.rows)) if start["inward"].size else known.rows
    known = Matches(rows, known.matches, known.non_matches)
    folds = _folds(known.matches, len(rows))
    if not folds:
        return start
    panels = [make_panel(known, groups, held_out) for held_out, _ in folds]
    runs = [_checkpoints(known, groups, kept, n_threads, report) for _, kept in folds]
    before = np.concatenate([panel.scores(panel.rows) for panel in panels])
    gains: list[np.ndarray] = []
    best: dict[int, Map] = {}
    for turn in count():
        learned = [next(run) for run in runs]
        for share in tuning.SHARES:
            parts = zip(panels, learned, strict=True)
            scores = [
                panel.scores(maps.apply(maps.part_of(linear, share), panel.rows)) for panel, linear in parts
            ]
            gains.append(np.concatenate(scores) - before)
        best_turn = int(np.mean(gains, axis=1).argmax()) // len(tuning.SHARES)
        best = {turn: learned[0]} if best_turn == turn else best
        if turn >= best_turn + 2 or 2**turn >= max(_FEWEST_STEPS, _MOST_EPOCHS * len(rows) / _QUERIES):
            break
    if (winner := clear_winner(np.array(gains))) is None:
        return start
    linear = best[best_turn]
    if len(folds[0][0]) > _NEGLIGIBLE_SHARE * len(folds[0][1]):
        run = _checkpoints(known, groups, known.matches, n_threads, report)
        for _ in range(best_turn + 1):
            linear = next(run)
    return maps.chain(start, maps.part_of(linear, tuning.SHARES[winner % len(tuning.SHARES)]))


def _folds(matches: np.ndarray, n_rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Held-out matches, and those to learn from. Rows are held out whole, as a new query would be.

    Each match belongs to its less matched end, and each such row gives one match, so that judges are
    independent.
    """
    generator = np.random.default_rng(0)
    degrees, shuffled = np.bincount(matches.ravel(), minlength=n_rows), generator.permutation(matches)
    ends = np.where(degrees[shuffled[:, 0]] <= degrees[shuffled[:, 1]], *shuffled.T)
    judges = generator.permutation(np.unique(ends, return_index=True)[1])
    if len(judges) < _N_FOLDS:
        return []
    folds, n_judges = [], 0
    for fold in np.array_split(judges[: _N_FOLDS * MOST_JUDGES], _N_FOLDS):
        kept = matches[~np.isin(matches, ends[fold]).any(axis=1)]
        if n_judges < _ENOUGH_JUDGES and len(kept):
            folds.append((shuffled[fold], kept))
            n_judges += len(fold)
    return folds


def _checkpoints(
    known: Matches, groups: np.ndarray, matches: np.ndarray, n_threads: int, report: Report
) -> Iterator[Map]:
    """The map that `matches` teach in 1, 2, 4, 8, ... steps."""
    n_rows, width = known.rows.shape
    # A held-out row must not be a candidate either, or it would be learned as everyone's non-match.
    usable = np.ones(n_rows, dtype=bool)
    usable[known.matches], usable[matches] = False, True
    non_matches = known.non_matches[usable[known.non_matches].all(axis=1)]
    sample = np.random.default_rng(0).permutation(np.flatnonzero(usable))[: 2 * _QUERIES]
    state = descent.begin(known.rows[sample], None if width <= _WIDEST_DENSE else tuning.FIT_RANK)
    for rows, contest in _contests(groups, np.flatnonzero(usable), matches, non_matches):
        state, loss = descent.step(state, known.rows[rows], contest, n_threads)
        report(loss=loss)
        if state["n_steps"].bit_count() == 1:
            yield descent.learned_map(state)


def _contests(
    groups: np.ndarray, usable: np.ndarray, matches: np.ndarray, non_matches: np.ndarray
) -> Iterator[tuple[np.ndarray, Contest]]:
    """Without end: the rows of a step, and their contest. Each end of a match takes its turn as the query."""
    generator, n_rows, matched = np.random.default_rng(0), len(groups), np.unique(matches)
    graphs = [_graph(pairs, n_rows) for pairs in (matches, non_matches)]
    while True:
        for queries in np.array_split(generator.permutation(matched), -(-len(matched) // _QUERIES)):
            lists = [graph[queries].tocoo() for graph in graphs]
            pairs = [np.column_stack([queries[listed.row], listed.col]) for listed in lists]
            rows = (
                usable if len(usable) <= MOST_CANDIDATES else _candidates(usable, queries, pairs, generator)
            )
            places = [rows.searchsorted(part[np.isin(part[:, 1], rows)]) for part in pairs]
            yield rows, make_contest(groups[rows], len(rows), places[0], places[1])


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
