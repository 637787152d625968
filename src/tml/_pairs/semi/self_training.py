"""STML: labels spread over the graph in the learned metric, a refit on them, and a second spreading."""

from dataclasses import replace

import numpy as np

from tml._core.fit import FoldFit
from tml._core.maps import Metric
from tml._kernels.pair_list import squared_distances
from tml._numerics import tuning as shared_tuning
from tml._numerics.labels.sampling import why_no_pairs
from tml._numerics.labels.spreading import (
    LEAST_CONFIDENCE,
    best_classes,
    class_scores,
    sharpen_and_balance,
    spread_scores,
    unit_sums,
)
from tml._numerics.linalg.psd import narrow_factor
from tml._numerics.linalg.statistics import group_means
from tml._numerics.neighbors.graph import neighbor_graph
from tml._numerics.neighbors.search import nearest_codes
from tml._numerics.runtime.memory import Rows
from tml._numerics.runtime.threads import map_rows
from tml._pairs import tuning
from tml._pairs.auto.fallback import fall_back_on_sources
from tml._pairs.loss.wide_task import WideTask
from tml._pairs.semi.pool import Pool, make_pool, stand_ins
from tml._pairs.settings import PairSettings, TargetFit
from tml._pairs.solver.batch import Stop, solve
from tml._pairs.solver.problem import Problem
from tml._pairs.solver.rough import rough_path
from tml._pairs.space.tasks import choose_frame, frame_task, select_rows
from tml._pairs.transfer import learn_target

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
        embedded = map_rows(fit.metric.as_map(), pool.X, n_threads)
        guesses, _ = guess(embedded, pool.codes, settings)
        fit = replace(fit, metric=_refit(pool, guesses, fit.metric, embedded, settings))
    linear = fit.metric.as_map()
    guesses, support = guess(map_rows(linear, pool.X, n_threads), pool.codes, settings)
    filled, confidence, unlabelled = codes.copy(), np.ones(len(codes)), np.flatnonzero(codes < 0)
    positions = stand_ins(X, unlabelled, pool, guesses, linear, settings)
    filled[unlabelled] = guesses[positions]
    # A guess between known classes is still worth more than no row, so only strangers fall below a half.
    confidence[unlabelled] = np.minimum(pool.belonging, (1 + support) / 2)[positions]
    folds = []
    for fold in fit.folds:  # A held-out row must not be told its class by guesses that it has shaped.
        hidden, refilled = pool.codes.copy(), codes.copy()
        hidden[fold.held_out] = -1
        refilled[unlabelled] = guess(map_rows(fold.map, pool.X, n_threads), hidden, settings)[0][positions]
        folds.append(FoldFit(pool.rows[np.isin(pool.positions, fold.held_out)], fold.map, refilled))
    return replace(fit, folds=folds), filled, confidence


def _refit(
    pool: Pool, guesses: np.ndarray, metric: Metric, embedded: np.ndarray, settings: PairSettings
) -> Metric:
    """`metric` averaged with an RDML metric of the guessed labels. Alone, that would learn the mistakes."""
    settings = replace(settings, pairs=replace(settings.pairs, pairs="neighbors", rescale=True), blend=False)
    rows = np.flatnonzero(pool.belonging >= LEAST_CONFIDENCE)
    selection = select_rows(pool.X, rows, guesses[rows], settings)
    target = frame_task(pool.X, selection, *choose_frame(selection.preview, [selection], [], settings))
    task = target.task
    if isinstance(task, WideTask):
        [refit] = rough_path(task, tuning.RIDGES[1:2], target.options.rank, settings.stop.report)
    else:
        problem = Problem([task], tuning.RIDGES[1] * task.ridge_unit)
        [refit] = solve(problem, [task.start()], _REFIT_STOP).factors
    # `metric` is measured on the pool as it has embedded it, since it may reach beyond this frame.
    pairs, distances = selection.preview_rows[task.pair_set.pairs], np.empty(len(task.pair_set.pairs))
    squared_distances(np.ascontiguousarray(embedded), pairs, distances)
    size = np.abs(task.pair_set.signed_weights) @ distances
    refit = target.metric(refit).factor * np.sqrt(size / (task.mean_distance(refit) or 1.0))
    kept, share = np.sqrt(1 - tuning.REFIT_SHARE), np.sqrt(tuning.REFIT_SHARE)
    if metric.plain is None:
        return Metric(narrow_factor(np.hstack([kept * metric.factor, share * refit])))
    refit[metric.plain == 0] = 0
    return Metric(np.hstack([kept * metric.factor, share * refit]), kept * metric.plain)


def spread_guesses(X: np.ndarray, codes: np.ndarray, settings: PairSettings) -> tuple[np.ndarray, np.ndarray]:
    """`codes` with each -1 replaced by a guess from the graph of X, and each guess's share of the scores."""
    known, n_threads = codes >= 0, settings.pairs.n_threads
    present, positions, counts = np.unique(codes[known], return_inverse=True, return_counts=True)
    graph = neighbor_graph(
        X, settings.n_graph_neighbors, n_threads=n_threads, sharpness=shared_tuning.EDGE_SHARPNESS
    )
    means = group_means(X[known], positions, len(present))[1]
    guesses, support = np.full(len(X), -1), np.ones(len(X))
    guesses[known] = positions
    far_reaching = spread_scores(graph, class_scores(guesses[:, None], len(present)), 1.0 * ~known, 30)
    # A class with few rows in the pool is swamped in the graph, but its mean still has its say.
    guesses[~known] = nearest_codes(X[~known], means, np.arange(len(present)), n_threads)
    local = spread_scores(graph, class_scores(guesses[:, None], len(present)), 1.0 * ~known, 5)
    scores = unit_sums(far_reaching + tuning.CLASS_MEANS_WEIGHT * local)[~known]
    # A few labels give noisy shares, so they are taken halfway to equal.
    shares = (counts / counts.sum() + 1 / len(counts)) / 2
    if settings.class_balance == "auto":
        nearest = nearest_codes(X[~known], X[known], positions, n_threads)
        shares = pool_shares(shares, best_classes(scores)[0], nearest)
    limit = tuning.BALANCE_LIMIT if settings.class_balance else 0.0
    guesses[~known], support[~known] = best_classes(sharpen_and_balance(scores, shares, limit))
    return present[guesses], support


def pool_shares(expected: np.ndarray, guesses: np.ndarray, second_opinion: np.ndarray) -> np.ndarray:
    """The shares of the guesses, shrunk toward `expected` as far as mistakes could explain the difference.

    How often two ways of guessing disagree stands for the share of mistakes.
    """
    found = np.bincount(guesses, minlength=len(expected)) / len(guesses)
    moved, mistaken = np.abs(found - expected).sum() / 2, np.mean(guesses != second_opinion)
    return found + (expected - found) * ((mistaken / moved) ** 2 if moved > mistaken else 1.0)


def nearest_guesses(
    X: np.ndarray, codes: np.ndarray, settings: PairSettings
) -> tuple[np.ndarray, np.ndarray]:
    """The same from each row's nearest labelled row, which has all of the score."""
    known, guesses = codes >= 0, codes.copy()
    guesses[~known] = nearest_codes(X[~known], X[known], codes[known], settings.pairs.n_threads)
    return guesses, np.ones(len(X))
