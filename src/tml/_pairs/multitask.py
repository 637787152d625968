"""Metrics for several tasks at once (Zhang and Yeung 2012, problem 3).

Its nuclear norm shares little between small tasks: one common metric costs about as much as separate ones.
So the default blends each task's optimum with a metric fitted to all tasks, as far as held-out rows agree.
"""

from dataclasses import dataclass, replace

import numpy as np

from tml._numerics.blocks import Rows
from tml._numerics.choices import given_or
from tml._numerics.frame import Frame
from tml._numerics.memory import require_memory
from tml._numerics.sampling import why_no_pairs
from tml._pairs import tuning
from tml._pairs.blend import blended_factor, choose_blend
from tml._pairs.holdout import Fold, choose_ridge, cross_validate, ridge_losses, ridge_path, snap
from tml._pairs.loss.task import Task, pool_tasks, with_pairs
from tml._pairs.preparation import select_rows, task_in_frame, units_of
from tml._pairs.principal_frame import make_frame
from tml._pairs.settings import Blend, FoldFit, Optimum, PairSettings, Weights
from tml._pairs.solver.batch import Stop, solve
from tml._pairs.solver.coupling import JointCoupling
from tml._pairs.solver.dispatch import Dispatcher
from tml._pairs.solver.problem import Problem

_POOLED_STOP = Stop(tol=0.03, max_iter=96)


@dataclass(frozen=True)
class _Member:
    task: Task
    preview: np.ndarray
    codes: np.ndarray  # Of the preview.
    rows: np.ndarray  # Of the preview, in X.


def learn_tasks(
    X: Rows, task_rows: list[np.ndarray], codes: np.ndarray, settings: PairSettings
) -> tuple[list[np.ndarray], Optimum, list[tuple[FoldFit, ...]]]:
    """A factor in the units of X for each list of labelled rows, the optimum behind them, and their folds."""
    frame, members = _prepare(X, task_rows, codes, settings)
    shares = len(members) > 1 and settings.transfer_weight != 0
    weighs = settings.blend or (shares and isinstance(settings.transfer_weight, str))
    ridge, transfer = 0.0, 0.0
    if weighs or settings.choose_pairs or isinstance(settings.ridge, str):
        pairs, folds, losses = cross_validate(
            [(member.preview, member.codes) for member in members], settings
        )
        if pairs != settings.pairs.pairs:
            members = [
                replace(m, task=with_pairs(m.task, replace(settings.pairs, pairs=pairs))) for m in members
            ]
        ridge = choose_ridge(losses) * float(np.mean([member.task.ridge_unit for member in members]))
        if weighs:
            pooled_ridge, blends, parts = _weigh(members, folds, int(losses.argmin()), shares)
        if weighs and shares:
            transfer = ridge * snap(max(float(np.mean([blend.sources for blend in blends])), 1e-3))
    tasks = [member.task for member in members]
    weights = Weights(
        float(given_or(settings.ridge, ridge)), float(given_or(settings.transfer_weight, transfer))
    )
    dispatcher = Dispatcher(tasks, JointCoupling(), None, X.shape[1], settings)
    optimum = dispatcher.minimise(weights, [task.start() for task in tasks])
    factors = optimum.solution.factors
    if settings.blend:
        pooled, common = pool_tasks(tasks), []
        if shares:
            common = solve(
                Problem([pooled], pooled_ridge * pooled.ridge_unit), [pooled.start()], _POOLED_STOP
            ).factors
        factors = [blended_factor(*each, common) for each in zip(tasks, blends, factors, strict=True)]
    kept: list[tuple[FoldFit, ...]] = [()] * len(tasks)
    if settings.blend and settings.keep_folds:
        kept = [_fold_fits(frame, *each) for each in zip(members, blends, folds, parts, strict=True)]
    return [frame.factor_out(F) / task.scale for task, F in zip(tasks, factors, strict=True)], optimum, kept


def _fold_fits(
    frame: Frame, member: _Member, blend: Blend, folds: list[Fold], parts: list[list[np.ndarray]]
) -> tuple[FoldFit, ...]:
    factors = [blended_factor(member.task, blend, own, common) for own, *common in parts]
    return tuple(
        FoldFit(member.rows[fold.held_out], frame.factor_out(factor) / member.task.scale)
        for fold, factor in zip(folds, factors, strict=True)
    )


def _prepare(
    X: Rows, task_rows: list[np.ndarray], codes: np.ndarray, settings: PairSettings
) -> tuple[Frame, list[_Member]]:
    """One frame for all tasks, in which each is centred and scaled on its own."""
    selections = [select_rows(X, rows, codes[rows], settings) for rows in task_rows]
    centred = np.vstack([selection.preview - selection.preview.mean(axis=0) for selection in selections])
    whole = all(selection.is_whole for selection in selections)
    frame = make_frame(centred, units_of(selections, settings), [], whole_space=not whole)
    width = frame.width
    require_memory(
        45 * len(task_rows) * width**2,
        f"Learning {len(task_rows)} metrics on {width:,} directions",
        "Reduce the number of features first, for instance with PCA.",
    )
    members = []
    for selection in selections:
        task, preview = task_in_frame(
            X, selection, replace(frame, mean=selection.preview.mean(axis=0)), settings
        )
        members.append(_Member(task, preview, selection.preview_codes, selection.preview_rows))
    return frame, members


def _weigh(
    members: list[_Member], folds: list[list[Fold]], own_ridge: int, shares: bool
) -> tuple[float, list[Blend], list[list[list[np.ndarray]]]]:
    """The ridge of the common metric, if the tasks share one; each task's blend; and its parts by fold."""
    ridge = 0.0
    common: list[list[np.ndarray]] = [[]] * max(map(len, folds))
    if shares:
        paths = [
            ridge_path(pool_tasks([own[i].task for own in folds if i < len(own)])) for i in range(len(common))
        ]
        losses = np.zeros(len(tuning.RIDGES))
        for member, own in zip(members, folds, strict=True):
            pooled = [replace(fold, factors=path) for fold, path in zip(own, paths, strict=False)]
            losses += ridge_losses(member.preview, member.codes, pooled)
        ridge, common = choose_ridge(losses), [[path[losses.argmin()]] for path in paths]
    blends = []
    parts = [
        [[fold.factors[own_ridge], *others] for fold, others in zip(own, common, strict=False)]
        for own in folds
    ]
    for member, own, own_parts in zip(members, folds, parts, strict=True):
        if why_no_pairs(member.codes):  # Its only pairs of one sign were copies or far rows.
            identity = tuning.UNTESTED_IDENTITY if shares else 1.0
            blends.append(Blend(0.0, identity, np.full(int(shares), 1 - identity)))
            continue
        blends.append(
            choose_blend(member.task, member.preview, member.codes, own, own_parts, np.ones(int(shares)))
        )
    return ridge, blends, parts
