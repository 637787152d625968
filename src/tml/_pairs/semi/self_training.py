"""STML: labels spread over the graph in the learned metric, a refit on them, and a second spreading."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from tml._core.fit import FoldFit
from tml._core.maps import LinearMap, Metric
from tml._kernels.pair_list import squared_distances
from tml._numerics import tuning as shared_tuning
from tml._numerics.cleaning.rows import originals
from tml._numerics.cleaning.units import choose_units, rough_units
from tml._numerics.labels import spreading
from tml._numerics.labels.validation import sample_by_class, why_no_pairs
from tml._numerics.linalg.psd import narrow_factor
from tml._numerics.linalg.statistics import group_means, order_by_value
from tml._numerics.neighbors.graph import neighbor_graph
from tml._numerics.neighbors.search import nearest_codes
from tml._numerics.runtime.memory import Rows, row_blocks
from tml._numerics.runtime.threads import map_rows
from tml._pairs import tuning
from tml._pairs.auto.blend import fall_back_on_sources
from tml._pairs.loss.task import WideTask
from tml._pairs.settings import PairSettings, TargetFit
from tml._pairs.solver.batch import Stop, solve
from tml._pairs.solver.problem import Problem
from tml._pairs.solver.rough import rough_path
from tml._pairs.space.tasks import frame_target, read_dense, select_rows
from tml._pairs.transfer import learn_target

_REFIT_STOP = Stop(tol=0.05, max_iter=48)
_MOST_LANDMARKS = 4096


@dataclass(frozen=True)
class Pool:
    X: np.ndarray  # Without copies.
    codes: np.ndarray  # -1 for unlabelled rows.
    graph: sp.csr_array  # Before any learning.
    in_distribution: np.ndarray
    rows: np.ndarray  # The rows of the whole table that were read, and where in X each of them stands.
    positions: np.ndarray


def learn_with_pool(
    X: Rows, target_rows: np.ndarray, codes: np.ndarray, sources: list[np.ndarray], settings: PairSettings
) -> tuple[TargetFit, np.ndarray, np.ndarray]:
    """The fit, and a class and a confidence for each row of X. `codes` is -1 for its unlabelled rows."""
    pool = _make_pool(X, target_rows, codes, settings)
    known, n_threads = np.flatnonzero(pool.codes >= 0), settings.pairs.n_threads
    can_learn = why_no_pairs(pool.codes) is None
    if can_learn:
        fit = learn_target(pool.X, known, pool.codes[known], sources, settings, pool.graph)
    else:
        fit = fall_back_on_sources(pool.X, np.arange(len(pool.X)), sources, settings)
    guess = _nearest_guesses
    if can_learn and settings.self_training and len(known) < len(pool.codes):
        guess = _spread_guesses
        embedded = map_rows(fit.metric.as_map(), pool.X, n_threads)
        guesses, _ = guess(embedded, pool.codes, settings)
        fit = replace(fit, metric=_refit(pool, guesses, fit.metric, embedded, settings))
    linear = fit.metric.as_map()
    guesses, support = guess(map_rows(linear, pool.X, n_threads), pool.codes, settings)
    filled, confidence, unlabelled = codes.copy(), np.ones(len(codes)), np.flatnonzero(codes < 0)
    positions = _stand_ins(X, unlabelled, pool, guesses, linear, settings)
    filled[unlabelled] = guesses[positions]
    # A guess between known classes beats no row at all, so only rows of no known class fall below a half.
    confidence[unlabelled] = np.minimum(pool.in_distribution, (1 + support) / 2)[positions]
    folds = [FoldFit(pool.rows[np.isin(pool.positions, fold.held_out)], fold.map) for fold in fit.folds]
    return replace(fit, folds=folds), filled, confidence


def _refit(
    pool: Pool, guesses: np.ndarray, metric: Metric, embedded: np.ndarray, settings: PairSettings
) -> Metric:
    """`metric` averaged with an RDML metric of the guessed labels. Alone, that would learn the mistakes."""
    settings = replace(settings, pairs=replace(settings.pairs, pairs="neighbors", rescale=True), blend=False)
    rows = np.flatnonzero(pool.in_distribution >= spreading.LEAST_CONFIDENCE)
    selection = select_rows(pool.X, rows, guesses[rows], settings)
    target = frame_target(pool.X, selection, [], settings, None)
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


def _spread_guesses(
    X: np.ndarray, codes: np.ndarray, settings: PairSettings
) -> tuple[np.ndarray, np.ndarray]:
    """`codes` with each -1 replaced by a guess from the graph of X, and each guess's share of the scores."""
    known, n_threads = codes >= 0, settings.pairs.n_threads
    present, positions, counts = np.unique(codes[known], return_inverse=True, return_counts=True)
    graph = neighbor_graph(
        X, settings.n_graph_neighbors, n_threads=n_threads, sharpness=shared_tuning.EDGE_SHARPNESS
    )
    means = group_means(X[known], positions, len(present))[1]
    guesses, support = np.full(len(X), -1), np.ones(len(X))
    guesses[known] = positions
    far_reaching = spreading.spread_scores(
        graph, spreading.class_scores(guesses[:, None], len(present)), 1.0 * ~known, tuning.LABEL_STEPS
    )
    # A class with few rows in the pool is swamped in the graph, so the nearest class mean votes too.
    guesses[~known] = nearest_codes(X[~known], means, np.arange(len(present)), n_threads)
    local = spreading.spread_scores(
        graph, spreading.class_scores(guesses[:, None], len(present)), 1.0 * ~known, tuning.CLASS_MEANS_STEPS
    )
    scores = spreading.unit_sums(far_reaching + tuning.CLASS_MEANS_WEIGHT * local)[~known]
    shares = (1 - tuning.EVEN_SHARE) * counts / counts.sum() + tuning.EVEN_SHARE / len(counts)
    if settings.class_balance == "auto":
        nearest = nearest_codes(X[~known], X[known], positions, n_threads)
        shares = pool_shares(shares, spreading.best_classes(scores)[0], nearest)
    limit = tuning.BALANCE_LIMIT if settings.class_balance else 0.0
    guesses[~known], support[~known] = spreading.best_classes(
        spreading.sharpen_and_balance(scores, shares, limit)
    )
    return present[guesses], support


def pool_shares(expected: np.ndarray, guesses: np.ndarray, second_opinion: np.ndarray) -> np.ndarray:
    """The shares of the guesses, shrunk toward `expected` as far as mistakes could explain the difference.

    How often two ways of guessing disagree stands for the share of mistakes.
    """
    found = np.bincount(guesses, minlength=len(expected)) / len(guesses)
    moved, mistaken = np.abs(found - expected).sum() / 2, np.mean(guesses != second_opinion)
    return found + (expected - found) * ((mistaken / moved) ** 2 if moved > mistaken else 1.0)


def _nearest_guesses(
    X: np.ndarray, codes: np.ndarray, settings: PairSettings
) -> tuple[np.ndarray, np.ndarray]:
    """The same from each row's nearest labelled row, which has all of the score."""
    known, guesses = codes >= 0, codes.copy()
    guesses[~known] = nearest_codes(X[~known], X[known], codes[known], settings.pairs.n_threads)
    return guesses, np.ones(len(X))


def _make_pool(X: Rows, target_rows: np.ndarray, codes: np.ndarray, settings: PairSettings) -> Pool:
    """All target rows, or a sample that holds every class. `codes` covers all of X."""
    rows, n_threads = _sample(target_rows, codes, settings), settings.pairs.n_threads
    values, codes, positions = read_dense(X, rows), codes[rows], np.arange(len(rows))
    plain = values
    if settings.pairs.rescale:
        rough, first = values / rough_units(values), positions.copy()
        # Apart, since a few labelled rows' copies would go unnoticed in a large pool.
        for part in (np.flatnonzero(codes >= 0), np.flatnonzero(codes < 0)):
            first[part] = part[originals(rough[part], codes[part], n_threads)]
        if settings.blend or why_no_pairs(codes[np.unique(first)]) is None:
            distinct, positions = np.unique(first, return_inverse=True)
            values, codes = values[distinct], codes[distinct]
        known = np.flatnonzero(codes >= 0)
        known = known[order_by_value(values[known])]
        plain = values / choose_units([(values[known], codes[known])], settings.generator())
    graph = neighbor_graph(plain, settings.n_graph_neighbors, n_threads=n_threads)
    return Pool(
        values, codes, graph, spreading.in_distribution(plain, codes >= 0, graph, n_threads), rows, positions
    )


def _sample(target_rows: np.ndarray, codes: np.ndarray, settings: PairSettings) -> np.ndarray:
    labelled, unlabelled = target_rows[codes[target_rows] >= 0], target_rows[codes[target_rows] < 0]
    limit = settings.max_samples
    if limit is None or len(target_rows) <= limit:
        return target_rows
    generator, size = settings.generator(), max(limit // 2, limit - len(unlabelled))
    labelled = labelled[sample_by_class(codes[labelled], size, generator, 2, every_class=True)]
    size = min(len(unlabelled), max(limit // 2, limit - len(labelled)))
    return np.sort(np.concatenate([labelled, generator.choice(unlabelled, size, replace=False)]))


def _stand_ins(
    X: Rows, rows: np.ndarray, pool: Pool, guesses: np.ndarray, linear: LinearMap, settings: PairSettings
) -> np.ndarray:
    """For each listed row of X, its position in the pool, or else that of its nearest landmark there."""
    positions = np.full(X.shape[0], -1)
    positions[pool.rows] = pool.positions
    if len(missing := rows[positions[rows] < 0]):
        landmarks = sample_by_class(guesses, _MOST_LANDMARKS, settings.generator(), 2, every_class=True)
        references = linear(pool.X[landmarks])
        for where, block in row_blocks(X, missing):
            positions[missing[where]] = nearest_codes(
                linear(block), references, landmarks, settings.pairs.n_threads
            )
    return positions[rows]
