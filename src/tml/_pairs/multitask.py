"""Metrics for several tasks at once (Zhang and Yeung 2012, problem 3).

Its nuclear norm shares little between small tasks: one common metric costs about as much as separate ones.
So the default blends each task's optimum with a metric fitted to all tasks, as far as held-out rows agree.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tml._core.fit import FoldFit, given_or
from tml._core.maps import Metric
from tml._numerics.labels.validation import why_no_pairs
from tml._numerics.runtime.dask_tasks import is_dask
from tml._numerics.runtime.memory import Rows, require_memory
from tml._numerics.runtime.threads import share_out
from tml._pairs import tuning
from tml._pairs.auto.blend import blended_metric, choose_blend
from tml._pairs.auto.holdout import Fold, choose_ridge, cross_validate, held_out_losses, ridge_trials, snap
from tml._pairs.loss.task import PairOptions, pool_tasks, pool_wide_tasks
from tml._pairs.settings import Blend, Optimum, PairSettings, Weights
from tml._pairs.solver.batch import Stop, solve
from tml._pairs.solver.coupling import JointCoupling
from tml._pairs.solver.dispatch import Dispatcher
from tml._pairs.solver.problem import Problem
from tml._pairs.solver.rough import rough_path
from tml._pairs.space.frames import low_rank_fit
from tml._pairs.space.tasks import (
    FramedTask,
    Selection,
    choose_frame,
    frame_task,
    require_room_to_fit,
    select_rows,
    tasks_to_solve,
)

_POOLED_STOP = Stop(tol=0.03, max_iter=96)


def learn_tasks(
    X: Rows, task_rows: list[np.ndarray], codes: np.ndarray, settings: PairSettings
) -> tuple[list[Metric], Optimum, list[list[FoldFit]]]:
    """A metric in the units of X for each list of labelled rows, the optimum behind them, and their folds."""
    members = _frame_tasks(X, task_rows, codes, settings)
    transfers = len(members) > 1 and settings.transfer_weight != 0
    needs_blend = settings.blend or (transfers and settings.is_validated(settings.transfer_weight))
    ridge, transfer = 0.0, 0.0
    if needs_blend or settings.choose_pairs or settings.is_validated(settings.ridge):
        previews = [(member.preview, member.codes) for member in members]
        pairs, folds, losses = cross_validate(previews, members[0].options, settings)
        members = [member.with_pairs(pairs) for member in members]
        ridge = choose_ridge(losses) * float(np.mean([member.task.ridge_unit for member in members]))
        if needs_blend:
            pooled_ridge, blends, parts = _weigh(members, folds, int(losses.argmin()), transfers, settings)
        if needs_blend and transfers:
            transfer = ridge * snap(max(float(np.mean([blend.sources for blend in blends])), 1e-3))
    weights = Weights(
        float(given_or(settings.ridge, ridge)), float(given_or(settings.transfer_weight, transfer))
    )
    optimum, factors = _solve_jointly(X, members, weights, settings)
    if not settings.blend:
        return list(map(FramedTask.metric, members, factors)), optimum, []
    common = [_common_factor(members, pooled_ridge)] if transfers else []
    metrics = [blended_metric(*each, common) for each in zip(members, blends, factors, strict=True)]
    return (
        metrics,
        optimum,
        list(map(_fold_fits, members, blends, folds, parts)) if settings.keep_folds else [],
    )


def _frame_tasks(
    X: Rows, task_rows: list[np.ndarray], codes: np.ndarray, settings: PairSettings
) -> list[FramedTask]:
    """One frame for all tasks, in which each is centred and scaled on its own."""
    n_threads = 1 if is_dask(X) else settings.pairs.n_threads
    selections = share_out(lambda rows: select_rows(X, rows, codes[rows], settings), task_rows, n_threads)
    require_room_to_fit(sum(len(selection.preview) for selection in selections), X.shape[1])
    # The first row comes off first, so that a constant column is exactly 0 in every task.
    shifted = [selection.preview - selection.preview[0] for selection in selections]
    frame, options = choose_frame(
        np.vstack([rows - rows.mean(axis=0) for rows in shifted]), selections, [], settings
    )
    width = options.rank or frame.width
    require_memory(
        45 * len(task_rows) * width**2,
        f"Learning {len(task_rows)} metrics on {width:,} directions",
        "Reduce the number of features first, for instance with PCA.",
    )

    def centred(selection: Selection) -> FramedTask:
        return frame_task(X, selection, replace(frame, mean=selection.preview.mean(axis=0)), options)

    return share_out(centred, selections, n_threads)


def _weigh(
    members: list[FramedTask],
    folds: list[list[Fold]],
    own_ridge: int,
    transfers: bool,
    settings: PairSettings,
) -> tuple[float, list[Blend], list[list[list[np.ndarray]]]]:
    """The ridge of the common metric, if the tasks share one; each task's blend; and its parts by fold."""
    ridge, options = 0.0, members[0].options
    common: list[list[np.ndarray]] = [[]] * max(map(len, folds))

    def pooled_path(fold: int) -> list[np.ndarray]:
        task = _pooled([own[fold].task for own in folds if fold < len(own)], options)
        return rough_path(task, tuning.RIDGES, options.rank, settings.stop.report)

    if transfers:
        paths = share_out(pooled_path, range(len(common)), options.n_threads)
        pooled = [
            [replace(fold, factors=path) for fold, path in zip(own, paths, strict=False)] for own in folds
        ]
        losses = held_out_losses(pooled, ridge_trials(), options.n_threads)
        ridge, common = choose_ridge(losses), [[path[losses.argmin()]] for path in paths]
    parts = [
        [[fold.factors[own_ridge], *others] for fold, others in zip(own, common, strict=False)]
        for own in folds
    ]

    def blend(index: int) -> Blend:
        member, trust = members[index], np.ones(1 if transfers else 0)
        if why_no_pairs(member.codes):  # Its only pairs of one sign were copies or far rows.
            identity = tuning.UNTESTED_IDENTITY if transfers else 1.0
            return Blend(0.0, identity, (1 - identity) * trust)
        return choose_blend(member, folds[index], parts[index], trust)

    return ridge, share_out(blend, range(len(members)), options.n_threads), parts


def _solve_jointly(
    X: Rows, members: list[FramedTask], weights: Weights, settings: PairSettings
) -> tuple[Optimum, list[np.ndarray]]:
    """The optimum, and its factors in the frame. Wide tasks share one subspace."""
    rank, n_threads = members[0].options.rank, settings.pairs.n_threads
    if rank is None:
        starts = [member.task.start() for member in members]
    else:
        starts = share_out(lambda member: low_rank_fit(member.task, weights.ridge, rank), members, n_threads)
    subspace, tasks = tasks_to_solve(X, members, starts, [], settings.stop.tol)
    solver = Dispatcher(tasks, JointCoupling(), None, X.shape[1], settings)
    optimum = solver.minimise(weights, list(map(subspace.factor_in, starts)))
    return optimum, list(map(subspace.factor_out, optimum.solution.factors))


def _common_factor(members: list[FramedTask], ridge: float) -> np.ndarray:
    options = members[0].options
    pooled = _pooled([member.task for member in members], options)
    if options.rank is not None:
        return low_rank_fit(pooled, ridge * pooled.ridge_unit, options.rank)
    return solve(Problem([pooled], ridge * pooled.ridge_unit), [pooled.start()], _POOLED_STOP).factors[0]


def _pooled(tasks: list[Any], options: PairOptions) -> Any:
    return pool_tasks(tasks, options.n_threads) if options.rank is None else pool_wide_tasks(tasks, options)


def _fold_fits(
    member: FramedTask, blend: Blend, folds: list[Fold], parts: list[list[np.ndarray]]
) -> list[FoldFit]:
    rows = member.selection.preview_rows
    return [
        FoldFit(rows[fold.held_out], blended_metric(member, blend, own, common).as_map())
        for fold, (own, *common) in zip(folds, parts, strict=True)
    ]
