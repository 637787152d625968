"""Metrics for several tasks at once (Zhang and Yeung 2012, problem 3).

Its nuclear norm shares little between small tasks: one common metric costs about as much as separate ones.
So the default blends each task's optimum with a metric fitted to all tasks, as far as held-out rows agree.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tml._numerics.blocks import Rows
from tml._numerics.choices import given_or
from tml._numerics.dask_tasks import is_dask
from tml._numerics.frame import Frame
from tml._numerics.memory import require_memory
from tml._numerics.metric import Metric
from tml._numerics.sampling import why_no_pairs
from tml._numerics.threads import share_out
from tml._pairs import tuning
from tml._pairs.blend import blended_metric, choose_blend
from tml._pairs.holdout import (
    Fold,
    choose_ridge,
    cross_validate,
    held_out_losses,
    ridge_path,
    ridge_trials,
    snap,
)
from tml._pairs.loss.task import Task, pool_tasks
from tml._pairs.loss.wide_task import WideTask, pool_wide_tasks
from tml._pairs.preparation import (
    Selection,
    choose_frame,
    require_room_to_fit,
    select_rows,
    task_in_frame,
    with_pairs,
)
from tml._pairs.settings import Blend, FoldFit, Optimum, PairSettings, Weights
from tml._pairs.solver.batch import Stop, solve
from tml._pairs.solver.coupling import JointCoupling
from tml._pairs.solver.dispatch import Dispatcher
from tml._pairs.solver.problem import Problem
from tml._pairs.subspace import choose_basis, low_rank_fit, task_in_basis

_POOLED_STOP = Stop(tol=0.03, max_iter=96)


@dataclass(frozen=True)
class _Member:
    task: Task | WideTask
    preview: np.ndarray
    selection: Selection
    frame: Frame  # Centred on this task.

    @property
    def codes(self) -> np.ndarray:
        return self.selection.preview_codes


def learn_tasks(
    X: Rows, task_rows: list[np.ndarray], codes: np.ndarray, settings: PairSettings
) -> tuple[list[Metric], Optimum, list[tuple[FoldFit, ...]]]:
    """A metric in the units of X for each list of labelled rows, the optimum behind them, and their folds."""
    members, settings = _prepare(X, task_rows, codes, settings)
    shares = len(members) > 1 and settings.transfer_weight != 0
    weighs = settings.blend or (shares and isinstance(settings.transfer_weight, str))
    ridge, transfer = 0.0, 0.0
    if weighs or settings.choose_pairs or isinstance(settings.ridge, str):
        pairs, folds, losses = cross_validate(
            [(member.preview, member.codes) for member in members], settings
        )
        if pairs != settings.pairs.pairs:
            settings = replace(settings, pairs=replace(settings.pairs, pairs=pairs))
            members = [replace(m, task=with_pairs(m.task, m.preview, settings.pairs)) for m in members]
        ridge = choose_ridge(losses) * float(np.mean([member.task.ridge_unit for member in members]))
        if weighs:
            pooled_ridge, blends, parts = _weigh(members, folds, int(losses.argmin()), shares, settings)
        if weighs and shares:
            transfer = ridge * snap(max(float(np.mean([blend.sources for blend in blends])), 1e-3))
    weights = Weights(
        float(given_or(settings.ridge, ridge)), float(given_or(settings.transfer_weight, transfer))
    )
    optimum, factors = _solve_jointly(X, members, weights, settings)
    kept: list[tuple[FoldFit, ...]] = [()] * len(members)
    if not settings.blend:
        plain = zip(members, factors, strict=True)
        return [Metric(member.frame.factor_out(F) / member.task.scale) for member, F in plain], optimum, kept
    common = [_common_factor(members, pooled_ridge, settings)] if shares else []
    metrics = [
        blended_metric(member.frame, member.task, blend, factor, common)
        for member, blend, factor in zip(members, blends, factors, strict=True)
    ]
    if settings.keep_folds:
        kept = [_fold_fits(*each) for each in zip(members, blends, folds, parts, strict=True)]
    return metrics, optimum, kept


def _solve_jointly(
    X: Rows, members: list[_Member], weights: Weights, settings: PairSettings
) -> tuple[Optimum, list[np.ndarray]]:
    """The optimum, and its factors in the frame. Wide tasks share one subspace."""
    options, basis = settings.pairs, None
    tasks = [member.task for member in members if isinstance(member.task, Task)]
    if (rank := options.rank) is None:
        starts = [task.start() for task in tasks]
    else:
        wide = [member.task for member in members if isinstance(member.task, WideTask)]
        rough = share_out(lambda task: low_rank_fit(task, weights.ridge, rank), wide, options.n_threads)
        basis = choose_basis(wide, rough, [], rank)
        tasks = [
            task_in_basis(X, m.selection, m.frame, task, basis, options)
            for m, task in zip(members, wide, strict=True)
        ]
        starts = [basis.T @ factor for factor in rough]
    optimum = Dispatcher(tasks, JointCoupling(), None, X.shape[1], settings).minimise(weights, starts)
    return optimum, [factor if basis is None else basis @ factor for factor in optimum.solution.factors]


def _common_factor(members: list[_Member], ridge: float, settings: PairSettings) -> np.ndarray:
    pooled = _pooled([member.task for member in members], settings)
    if isinstance(pooled, WideTask):
        return low_rank_fit(pooled, ridge * pooled.ridge_unit, settings.pairs.rank or pooled.X.shape[1])
    return solve(Problem([pooled], ridge * pooled.ridge_unit), [pooled.start()], _POOLED_STOP).factors[0]


def _pooled(tasks: list[Any], settings: PairSettings) -> Task | WideTask:
    options = settings.pairs
    return pool_tasks(tasks, options.n_threads) if options.rank is None else pool_wide_tasks(tasks, options)


def _fold_fits(
    member: _Member, blend: Blend, folds: list[Fold], parts: list[list[np.ndarray]]
) -> tuple[FoldFit, ...]:
    return tuple(
        FoldFit(
            member.selection.preview_rows[fold.held_out],
            blended_metric(member.frame, member.task, blend, own, common),
        )
        for fold, (own, *common) in zip(folds, parts, strict=True)
    )


def _prepare(
    X: Rows, task_rows: list[np.ndarray], codes: np.ndarray, settings: PairSettings
) -> tuple[list[_Member], PairSettings]:
    """One frame for all tasks, in which each is centred and scaled on its own."""
    n_threads = 1 if is_dask(X) else settings.pairs.n_threads
    selections = share_out(lambda rows: select_rows(X, rows, codes[rows], settings), task_rows, n_threads)
    require_room_to_fit(sum(len(selection.preview) for selection in selections), X.shape[1])
    # The first row comes off first, so that a constant column is exactly 0 in every task.
    shifted = [selection.preview - selection.preview[0] for selection in selections]
    frame, settings = choose_frame(
        np.vstack([rows - rows.mean(axis=0) for rows in shifted]), selections, [], settings
    )
    width = settings.pairs.rank or frame.width
    require_memory(
        45 * len(task_rows) * width**2,
        f"Learning {len(task_rows)} metrics on {width:,} directions",
        "Reduce the number of features first, for instance with PCA.",
    )

    def member(selection: Selection) -> _Member:
        own = replace(frame, mean=selection.preview.mean(axis=0))
        return _Member(*task_in_frame(X, selection, own, settings), selection, own)

    return share_out(member, selections, n_threads), settings


def _weigh(
    members: list[_Member], folds: list[list[Fold]], own_ridge: int, shares: bool, settings: PairSettings
) -> tuple[float, list[Blend], list[list[list[np.ndarray]]]]:
    """The ridge of the common metric, if the tasks share one; each task's blend; and its parts by fold."""
    ridge, n_threads = 0.0, settings.pairs.n_threads
    common: list[list[np.ndarray]] = [[]] * max(map(len, folds))
    if shares:
        paths = share_out(
            lambda i: ridge_path(_pooled([own[i].task for own in folds if i < len(own)], settings), settings),
            range(len(common)),
            n_threads,
        )
        pooled = [
            [replace(fold, factors=path) for fold, path in zip(own, paths, strict=False)] for own in folds
        ]
        losses = held_out_losses(pooled, ridge_trials(), n_threads)
        ridge, common = choose_ridge(losses), [[path[losses.argmin()]] for path in paths]
    parts = [
        [[fold.factors[own_ridge], *others] for fold, others in zip(own, common, strict=False)]
        for own in folds
    ]

    def blend(index: int) -> Blend:
        member, trust = members[index], np.ones(int(shares))
        if why_no_pairs(member.codes):  # Its only pairs of one sign were copies or far rows.
            identity = tuning.UNTESTED_IDENTITY if shares else 1.0
            return Blend(0.0, identity, (1 - identity) * trust)
        return choose_blend(member.task, member.preview, folds[index], parts[index], trust, n_threads)

    return ridge, share_out(blend, range(len(members)), n_threads), parts
