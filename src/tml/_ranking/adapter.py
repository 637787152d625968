"""`SearchAdapter`'s fit: whether to bridge, what to learn after that, and what held-out queries say of it."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from tml._core.maps import LinearMap
from tml._numerics.runtime.threads import share_out
from tml._ranking import fit
from tml._ranking.folds import Fold, find_topics, make_folds
from tml._ranking.holdout import beats_chance, is_better, standard_error
from tml._ranking.maps import SearchMap, is_identity
from tml._ranking.matches import Matches, Side
from tml._ranking.results import MOST_ROWS, shortening
from tml._ranking.starts import choose_units
from tml._ranking.whitening import bridge


class SearchReport(TypedDict):
    before: float
    after: float
    gain: float
    standard_error: float
    n_queries: int
    left_start: bool


@dataclass(frozen=True)
class Task:
    known: Matches
    corpus: Side  # A sample of all the documents, matched or not.
    groups: np.ndarray | None  # For each of `known.asked`.
    is_row_by_row: bool  # Such matches suggest two models, so a bridge has the benefit of the doubt.
    start: SearchMap | None
    reindex: bool
    n_components: int | None


def adapt(task: Task, n_threads: int, report: fit.Report) -> tuple[SearchMap, SearchReport]:
    known, given = task.known, task.start
    if given is None and known.queries.width == known.documents.width:
        given = SearchMap.shared(LinearMap.identity(known.queries.width))
    start = given
    if task.reindex and given is not task.start and not is_identity(units := choose_units(known)):
        start = SearchMap.shared(units)
    topics = task.groups
    if topics is None:
        topics = find_topics(known if start is None else start.applied_to(known))
    folds = make_folds(known, topics, task.corpus)
    plans = _plans(task, start, folds, n_threads)
    stages = [fit.best_stage(folds, plan, n_threads, report) for plan in plans]
    stage, rival = (stages[-1], stages[0]) if task.is_row_by_row else (stages[0], stages[-1])
    if rival is not stage and is_better(rival.scores, stage.scores):
        stage = rival
    learned = fit.refit(known, stage, n_threads, report)
    mapping, *fold_maps = (_shortened(task, own) for own in (learned, *stage.fold_maps))
    return mapping, _report(folds, given, fold_maps, learned is not given, n_threads)


def _plans(task: Task, start: SearchMap | None, folds: list[Fold], n_threads: int) -> list[fit.Plan]:
    """From the start, and then from a bridge if that may do better: two models can have one width."""
    opening = (lambda known: fit.whitened(bridge(known), known)) if task.reindex else bridge
    bridged = fit.Plan(None, opening, trusts_opening=True, moves_documents=task.reindex)
    if start is None:
        return [bridged]
    plain = fit.whitened_plan(start, task.start is not None, task.reindex)
    may_bridge = task.start is None and folds and _bridge_helps(start, folds, n_threads)
    return [plain, bridged] if may_bridge else [plain]


def _bridge_helps(start: SearchMap, folds: list[Fold], n_threads: int) -> bool:
    """Where both ways rank alike, as two versions of one model do, the closer matches win."""
    ways = [[start] * len(folds), share_out(lambda fold: bridge(fold.training), folds, n_threads)]
    scores = [fit.scores_of(folds, mappings, n_threads) for mappings in ways]
    plain, bridged = (
        (round(own.top.mean(), 2), round(_mean_cosine(folds[0], mappings[0]), 4))
        for own, mappings in zip(scores, ways, strict=True)
    )
    return beats_chance(scores[1]) and bridged > plain


def _mean_cosine(fold: Fold, mapping: SearchMap) -> float:
    validation = fold.validation
    queries, documents = validation.matches.T
    ends = (
        mapping.map_queries(validation.queries)[queries],
        mapping.map_documents(validation.documents)[documents],
    )
    return float(np.vdot(*ends)) / len(queries)


def _shortened(task: Task, mapping: SearchMap) -> SearchMap:
    if task.n_components is None:
        return mapping
    n_rows = max(MOST_ROWS, 2 * task.n_components)
    queries, documents = task.known.queries.sample(n_rows // 2), task.corpus.sample(n_rows)
    rows = np.vstack([mapping.map_queries(queries), mapping.map_documents(documents)])
    return mapping.then(shortening(rows.astype(np.float64), task.n_components))


def _report(
    folds: list[Fold], start: SearchMap | None, fold_maps: list[SearchMap], left_start: bool, n_threads: int
) -> SearchReport:
    if not folds:
        unknown = dict.fromkeys(("before", "after", "gain", "standard_error"), float("nan"))
        return SearchReport(**unknown, n_queries=0, left_start=left_start)  # type: ignore[typeddict-item]
    after = fit.scores_of(folds, fold_maps, n_threads).top
    before = 0 * after if start is None else fit.scores_of(folds, [start] * len(folds), n_threads).top
    return SearchReport(
        before=float(before.mean()),
        after=float(after.mean()),
        gain=float(np.mean(after - before)),
        standard_error=standard_error(after - before, np.concatenate([fold.topics for fold in folds])),
        n_queries=len(after),
        left_start=left_start,
    )
