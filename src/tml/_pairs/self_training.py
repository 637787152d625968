"""STML: labels spread over the graph in the learned metric, a refit on them, and a second spreading."""

from dataclasses import replace

import numpy as np

from tml._kernels.pair_list import squared_distances
from tml._numerics.blocks import Rows
from tml._numerics.metric import Metric
from tml._numerics.psd import narrow_factor
from tml._numerics.sampling import why_no_pairs
from tml._numerics.strangers import LEAST_CONFIDENCE
from tml._pairs import tuning
from tml._pairs.fallback import fall_back_on_sources
from tml._pairs.guesses import nearest_guesses, spread_guesses
from tml._pairs.loss.wide_task import WideTask
from tml._pairs.pool import Pool, make_pool, stand_ins
from tml._pairs.preparation import select_rows
from tml._pairs.settings import FoldFit, PairSettings, TargetFit
from tml._pairs.solver.batch import Stop, solve
from tml._pairs.solver.problem import Problem
from tml._pairs.solver.rough import rough_path
from tml._pairs.transfer import learn_target, prepare_target

_REFIT_STOP = Stop(tol=0.05, max_iter=48)


def learn_with_pool(
    X: Rows, target_rows: np.ndarray, codes: np.ndarray, sources: list[np.ndarray], settings: PairSettings
) -> tuple[TargetFit, np.ndarray, np.ndarray]:
    """The fit, and a class and a confidence for each row of X. `codes` is -1 for its unlabelled rows."""
    pool = make_pool(X, target_rows, codes, settings)
    known, n_threads = np.flatnonzero(pool.codes >= 0), settings.pairs.n_threads
    can_learn = why_no_pairs(pool.codes) is None
    if can_learn:
        fit = learn_target(pool.X, known, pool.codes[known], sources, settings, pool.graph)
    else:
        fit = fall_back_on_sources(pool.X, np.arange(len(pool.X)), sources, settings)
    guess = nearest_guesses
    if can_learn and settings.self_training and len(known) < len(pool.codes):
        guess = spread_guesses
        embedded = fit.metric.embed(pool.X, n_threads)
        guesses, _ = guess(embedded, pool.codes, settings)
        fit = replace(fit, metric=_refit(pool, guesses, fit.metric, embedded, settings))
    guesses, support = guess(fit.metric.embed(pool.X, n_threads), pool.codes, settings)
    filled, confidence, unlabelled = codes.copy(), np.ones(len(codes)), np.flatnonzero(codes < 0)
    positions = stand_ins(X, unlabelled, pool, guesses, fit.metric, settings)
    filled[unlabelled] = guesses[positions]
    # A guess between known classes is still worth more than no row, so only strangers fall below a half.
    confidence[unlabelled] = np.minimum(pool.belonging, (1 + support) / 2)[positions]
    folds = []
    for fold in fit.folds:  # A held-out row must not be told its class by guesses that it has shaped.
        hidden, refilled = pool.codes.copy(), codes.copy()
        hidden[fold.held_out] = -1
        refilled[unlabelled] = guess(fold.metric.embed(pool.X, n_threads), hidden, settings)[0][positions]
        folds.append(FoldFit(pool.rows[np.isin(pool.positions, fold.held_out)], fold.metric, refilled))
    return replace(fit, folds=tuple(folds)), filled, confidence


def _refit(
    pool: Pool, guesses: np.ndarray, metric: Metric, embedded: np.ndarray, settings: PairSettings
) -> Metric:
    """`metric` averaged with an RDML metric of the guessed labels. Alone, that would learn the mistakes."""
    settings = replace(settings, pairs=replace(settings.pairs, pairs="neighbors", rescale=True), blend=False)
    rows = np.flatnonzero(pool.belonging >= LEAST_CONFIDENCE)
    selection = select_rows(pool.X, rows, guesses[rows], settings)
    target, settings = prepare_target(pool.X, selection, [], settings)
    task, frame = target.task, target.frame
    if isinstance(task, WideTask):
        [refit] = rough_path(task, tuning.RIDGES[1:2], settings.pairs.rank, settings.stop.report)
    else:
        problem = Problem([task], tuning.RIDGES[1] * task.ridge_unit)
        [refit] = solve(problem, [task.start()], _REFIT_STOP).factors
    # `metric` is measured on the pool as it has embedded it, since it may reach beyond this frame.
    assert task.pair_set is not None
    pairs, distances = selection.preview_rows[task.pair_set.pairs], np.empty(len(task.pair_set.pairs))
    squared_distances(np.ascontiguousarray(embedded), pairs, distances)
    size = np.abs(task.pair_set.signed_weights) @ distances
    refit = frame.factor_out(refit) / task.scale * np.sqrt(size / (task.mean_distance(refit) or 1.0))
    kept, share = np.sqrt(1 - tuning.REFIT_SHARE), np.sqrt(tuning.REFIT_SHARE)
    if metric.plain is None:
        return Metric(narrow_factor(np.hstack([kept * metric.factor, share * refit])))
    refit[metric.plain == 0] = 0
    return Metric(np.hstack([kept * metric.factor, share * refit]), kept * metric.plain)
