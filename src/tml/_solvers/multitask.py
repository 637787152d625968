"""Metrics for several tasks at once (Zhang and Yeung 2012, problem 3)."""

from dataclasses import replace

import numpy as np

from tml._numerics.blocks import Rows
from tml._numerics.frame import make_frame
from tml._numerics.memory import require_memory
from tml._numerics.psd import narrow_factor
from tml._solvers.batch import Stop, solve
from tml._solvers.blend import blended_factor, choose_blend, unit_factor
from tml._solvers.certificate import Problem
from tml._solvers.coupling import JointCoupling
from tml._solvers.holdout import choose_ridge, fit_folds, ridge_losses, snap
from tml._solvers.objective import Objective
from tml._solvers.preparation import select_rows, task_in_frame, units_of
from tml._solvers.settings import Optimum, Settings, Weights
from tml._solvers.transfer import given_or

TUNE = dict(kappa=1.0, ridge=1.0, joint=False)
_ALONE = Stop(tol=0.1, max_iter=32)


def learn_tasks(
    X: Rows, task_rows: list[np.ndarray], codes: np.ndarray, settings: Settings
) -> tuple[list[np.ndarray], Optimum]:
    """A factor in the units of X for each list of labelled rows, and the optimum behind them."""
    selections = [select_rows(X, rows, codes[rows], settings) for rows in task_rows]
    means = [selection.preview.mean(axis=0) for selection in selections]
    pooled = np.vstack([selection.preview - mean for selection, mean in zip(selections, means, strict=True)])
    units = units_of(pooled, settings)
    frame = make_frame(pooled, units, [], whole_space=not all(selection.is_whole for selection in selections))
    width = frame.basis.shape[1]
    cure = "Reduce the number of features first, for instance with PCA."
    require_memory(
        45 * len(task_rows) * width**2, f"Learning {len(task_rows)} metrics on {width:,} directions", cure
    )
    prepared = [
        task_in_frame(X, selection, replace(frame, mean=mean), settings)
        for selection, mean in zip(selections, means, strict=True)
    ]
    tasks, factors = [task for task, _ in prepared], [task.start() for task, _ in prepared]
    shares = len(tasks) > 1 and settings.transfer_weight != 0
    weighs_others = shares and (settings.blend or isinstance(settings.transfer_weight, str))
    ridge, transfer, blends, others = 0.0, 0.0, [], []
    if weighs_others or isinstance(settings.ridge, str):
        previews = [(preview, s.preview_codes) for (_, preview), s in zip(prepared, selections, strict=True)]
        options = replace(settings.pairs, rescale=True)
        folds = [fit_folds(*preview, options, settings.generator()) for preview in previews]
        losses = np.sum(
            [ridge_losses(*preview, own) for preview, own in zip(previews, folds, strict=True)], axis=0
        )
        ridge = choose_ridge(losses) * float(np.mean([task.ridge_unit for task in tasks]))
        if weighs_others:
            factors = [solve(Problem([task], ridge), [task.start()], _ALONE).factors[0] for task in tasks]
            for index, task in enumerate(tasks):
                others.append(
                    [unit_factor(task, factor) for factor in factors[:index] + factors[index + 1 :]]
                )
                blends.append(
                    choose_blend(task, *previews[index], folds[index], int(losses.argmin()), others[-1])
                )
            use = float(np.mean([blend.sources.sum() for blend in blends]))
            transfer = ridge * snap(TUNE["kappa"] * max(use, 1e-3))
    weights = Weights(given_or(settings.ridge, ridge), given_or(settings.transfer_weight, transfer))
    optimum = Objective(tasks, JointCoupling(), None, X.shape[1], settings).minimise(weights, factors)
    factors = optimum.solution.factors
    if shares and settings.blend:
        factors = [
            narrow_factor(blended_factor(*parts))
            for parts in zip(tasks, blends, factors, others, strict=True)
        ]
    return [
        frame.factor_out(factor) / task.scale for task, factor in zip(tasks, factors, strict=True)
    ], optimum
