"""STML: labels spread over the graph in the learned metric, a refit on them, and a second spreading."""

from dataclasses import replace

import numpy as np

from tml._numerics.blocks import Rows
from tml._numerics.psd import narrow_factor
from tml._numerics.sampling import why_no_pairs
from tml._numerics.strangers import LEAST_CONFIDENCE
from tml._pairs import tuning
from tml._pairs.fallback import fall_back_on_sources
from tml._pairs.guesses import nearest_guesses, spread_guesses
from tml._pairs.pool import Pool, make_pool, stand_ins
from tml._pairs.preparation import select_rows
from tml._pairs.settings import FoldFit, PairSettings, TargetFit
from tml._pairs.solver.batch import Stop, solve
from tml._pairs.solver.problem import Problem
from tml._pairs.transfer import learn_target, prepare_target

_REFIT_STOP = Stop(tol=0.05, max_iter=48)


def learn_with_pool(
    X: Rows, target_rows: np.ndarray, codes: np.ndarray, sources: list[np.ndarray], settings: PairSettings
) -> tuple[TargetFit, np.ndarray, np.ndarray]:
    """The fit, and a class and a confidence for each row of X. `codes` is -1 for its unlabelled rows."""
    pool = make_pool(X, target_rows, codes, settings)
    known = np.flatnonzero(pool.codes >= 0)
    can_learn = why_no_pairs(pool.codes) is None
    if can_learn:
        fit = learn_target(pool.X, known, pool.codes[known], sources, settings, pool.graph)
    else:
        fit = fall_back_on_sources(pool.X, np.arange(len(pool.X)), sources, settings)
    guess = nearest_guesses
    if can_learn and settings.self_training and len(known) < len(pool.codes):
        guess = spread_guesses
        guesses, _ = guess(pool.X @ fit.factor, pool.codes, settings)
        fit = replace(fit, factor=_refit(pool, guesses, fit.factor, settings))
    guesses, support = guess(pool.X @ fit.factor, pool.codes, settings)
    filled, confidence, unlabelled = codes.copy(), np.ones(len(codes)), np.flatnonzero(codes < 0)
    positions = stand_ins(X, unlabelled, pool, guesses, fit.factor, settings)
    filled[unlabelled] = guesses[positions]
    # A guess between known classes is still worth more than no row, so only strangers fall below a half.
    confidence[unlabelled] = np.minimum(pool.belonging, (1 + support) / 2)[positions]
    folds = []
    for fold in fit.folds:  # A held-out row must not be told its class by guesses that it has shaped.
        hidden, refilled = pool.codes.copy(), codes.copy()
        hidden[fold.held_out] = -1
        refilled[unlabelled] = guess(pool.X @ fold.factor, hidden, settings)[0][positions]
        folds.append(FoldFit(pool.rows[np.isin(pool.positions, fold.held_out)], fold.factor, refilled))
    return replace(fit, folds=tuple(folds)), filled, confidence


def _refit(pool: Pool, guesses: np.ndarray, factor: np.ndarray, settings: PairSettings) -> np.ndarray:
    """F Fᵀ averaged with an RDML metric of the guessed labels. Alone, that would learn the mistakes."""
    settings = replace(settings, pairs=replace(settings.pairs, pairs="neighbors", rescale=True), blend=False)
    rows = np.flatnonzero(pool.belonging >= LEAST_CONFIDENCE)
    target = prepare_target(pool.X, select_rows(pool.X, rows, guesses[rows], settings), [], settings)
    task, frame = target.task, target.frame
    problem = Problem([task], tuning.RIDGES[1] * task.ridge_unit)
    [refit] = solve(problem, [task.start()], _REFIT_STOP).factors
    size = task.mean_distance(frame.factor_in(factor))
    refit = frame.factor_out(refit) * np.sqrt(size / (task.mean_distance(refit) or 1.0))
    share = tuning.REFIT_SHARE
    return narrow_factor(np.hstack([np.sqrt(1 - share) * factor, np.sqrt(share) * refit]))
