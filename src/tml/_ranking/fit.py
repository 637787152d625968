"""Learning from matches that are all at hand. Held-out topics decide how far to go, if anywhere."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from tml._numerics.runtime.memory import require_memory
from tml._numerics.runtime.threads import share_out, stop_if_abandoned
from tml._ranking import descent, maps, tuning
from tml._ranking.batches import BatchSize, batches
from tml._ranking.folds import Fold
from tml._ranking.holdout import Scores, best_of, choose, joined
from tml._ranking.maps import SearchMap
from tml._ranking.matches import Matches
from tml._ranking.whitening import WIDEST_DENSE, whitening

_WORKING_ROWS = 16_000  # About how many float64 rows a fit holds, besides the caller's.
_ALWAYS_ALLOWED, _MOST_EPOCHS = 128, 2  # The descent may go as far as the longer of these.
_WHITENED_RANK = 256  # On wide rows.

Report = Callable[..., None]
Opening = Callable[[Matches], SearchMap]


@dataclass(frozen=True)
class _Schedule:
    batch: BatchSize
    checkpoints: tuple[int, ...]  # Numbers of steps.
    patience: int  # The checkpoints that are tried after the best one.


_QUERIES_MOVE = _Schedule(
    BatchSize(256, 1024, 1024), (0, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512), patience=2
)
# Each step and each checkpoint then maps its documents, and half as many do as well.
_BOTH_MOVE = _Schedule(BatchSize(256, 512, 512), (0, 4, 8, 16, 32, 64, 128, 256, 512), patience=1)


@dataclass(frozen=True)
class Plan:
    """From `start` to the map that `opening` makes of the matches in closed form, and on by descent."""

    start: SearchMap | None  # None where the two sides cannot be compared as they are.
    opening: Opening
    trusts_opening: bool  # Whether it is the default, in place of the start.
    moves_documents: bool = True
    descends: bool = True

    @property
    def schedule(self) -> _Schedule:
        return _BOTH_MOVE if self.moves_documents else _QUERIES_MOVE


@dataclass(frozen=True)
class Stage:
    """How far along a plan to go, and the maps and held-out scores that the folds had there."""

    plan: Plan
    n_steps: int | None  # None stays at the start.
    fold_maps: list[SearchMap]
    scores: Scores


def require_room(width: int) -> None:
    require_memory(
        _WORKING_ROWS * float(width),
        f"Learning from rows of {width:,} features",
        "Reduce the features first, as by a random projection.",
    )


def whitened_plan(start: SearchMap, is_learned: bool, moves_documents: bool = True) -> Plan:
    """Whitening both sides nearly always helps. It may harm one side alone, or a learned map."""
    opening = partial(whitened, start, moves_documents=moves_documents)
    return Plan(start, opening, moves_documents and not is_learned, moves_documents)


def whitened(
    start: SearchMap, known: Matches, moves_documents: bool = True, rank: int | None = None
) -> SearchMap:
    width = start.documents.n_outputs
    rank = rank or (width if width <= WIDEST_DENSE else _WHITENED_RANK)
    return start.then(whitening(start.applied_to(known), rank), moves_documents)


def best_stage(folds: list[Fold], plan: Plan, n_threads: int, report: Report) -> Stage:
    if not folds:
        return Stage(plan, 0 if plan.start is None else None, [], joined([]))
    starts = [] if plan.start is None else [plan.start] * len(folds)
    stages = [Stage(plan, None, starts, scores_of(folds, starts, n_threads))] if starts else []
    steps_an_epoch = len(folds[0].training.asked) / plan.schedule.batch.n_queries
    most_steps = max(_ALWAYS_ALLOWED, _MOST_EPOCHS * steps_an_epoch) if plan.descends else 0
    checkpoints = [n_steps for n_steps in plan.schedule.checkpoints if n_steps <= most_steps]
    first = len(stages)
    default = first if plan.trusts_opening else 0
    paths = [_path(fold.training, plan, checkpoints, n_threads, report) for fold in folds]

    def advance(index: int) -> tuple[SearchMap, Scores]:
        return (reached := next(paths[index])), folds[index].validation.scores(reached)

    for n_steps in checkpoints:
        reached, scores = zip(*share_out(advance, range(len(folds)), n_threads), strict=True)
        stages.append(Stage(plan, n_steps, list(reached), joined(list(scores))))
        best = first + int(np.argmax([stage.scores.merit.mean() for stage in stages[first:]]))
        if len(stages) - best > plan.schedule.patience:
            break
        # Wide maps are large, and only these stages can still be chosen.
        kept = (0, default, best_of([stage.scores for stage in stages], default))
        stages = [stage if i in kept else replace(stage, fold_maps=[]) for i, stage in enumerate(stages)]
    return stages[choose([stage.scores for stage in stages], default)]


def refit(known: Matches, stage: Stage, n_threads: int, report: Report) -> SearchMap:
    """That stage, reached from all the matches."""
    if stage.n_steps is None:
        assert stage.plan.start is not None
        return stage.plan.start
    return next(_path(known, stage.plan, [round(tuning.REFIT_STEPS * stage.n_steps)], n_threads, report))


def scores_of(folds: list[Fold], mappings: list[SearchMap], n_threads: int) -> Scores:
    """Of each fold's queries, under its own map."""
    return joined(share_out(lambda i: folds[i].validation.scores(mappings[i]), range(len(folds)), n_threads))


def _rank(width: int, moves_documents: bool) -> int | None:
    """None is a dense map. One of the queries alone does better at a low rank, whose steps are evened."""
    return None if moves_documents and width <= WIDEST_DENSE else tuning.FIT_RANK


def _path(
    known: Matches, plan: Plan, checkpoints: Sequence[int], n_threads: int, report: Report
) -> Iterator[SearchMap]:
    """The map after each of these numbers of steps."""
    opening = plan.opening(known)
    if checkpoints[0] == 0:
        yield opening
    drawn = batches(
        maps.mapped_once(opening.applied_to(known)), plan.schedule.batch, np.random.default_rng(0)
    )
    state = descent.begin(
        next(drawn), _rank(opening.documents.n_outputs, plan.moves_documents), plan.moves_documents
    )
    for n_steps in filter(None, checkpoints):
        for batch in islice(drawn, n_steps - state["n_steps"]):
            stop_if_abandoned()
            state, loss = descent.step(state, batch, n_threads)
            report(loss=loss)
        yield opening.then(descent.learned_map(state), plan.moves_documents)
