"""STML: labels spread over the graph in the learned metric, a refit on them, and a second spreading."""

from dataclasses import dataclass, replace

import numpy as np

from tml._numerics.blocks import Rows, row_blocks
from tml._numerics.graph import neighbor_graph
from tml._numerics.psd import narrow_factor
from tml._numerics.sampling import sample_by_class, why_no_pairs
from tml._numerics.spreading import (
    EDGE_SHARPNESS,
    best_classes,
    class_scores,
    sharpen_and_balance,
    spread_scores,
)
from tml._numerics.votes import nearest_codes
from tml._pairs.fallback import fall_back_on_sources
from tml._pairs.preparation import read_dense
from tml._pairs.settings import PairSettings
from tml._pairs.solver.batch import Stop, solve
from tml._pairs.solver.problem import Problem
from tml._pairs.transfer import TargetFit, learn_target, prepare_target

_TRUST_IN_NEIGHBORS = 0.99
# Spreading lets large classes eat small ones. A class's log scores may be corrected by this much.
_BALANCE_LIMIT = 0.4
# Guessed labels cannot be cross-validated, since they favour the metric that made them. So these are fixed.
_REFIT_RIDGE, _REFIT_SHARE = 0.015, 0.3
_REFIT_STOP = Stop(tol=0.05, max_iter=48)
_MOST_LANDMARKS = 4096


@dataclass(frozen=True)
class Pool:
    """The target rows that the graph is built on. `codes` is -1 for the unlabelled ones."""

    rows: np.ndarray
    X: np.ndarray
    codes: np.ndarray


def _make_pool(X: Rows, target_rows: np.ndarray, codes: np.ndarray, settings: PairSettings) -> Pool:
    """All target rows, or a sample in which the labelled ones come first. `codes` covers all of X."""
    labelled, unlabelled = target_rows[codes[target_rows] >= 0], target_rows[codes[target_rows] < 0]
    limit = settings.max_samples
    if limit is not None and len(target_rows) > limit:
        generator = settings.generator()
        labelled = labelled[
            sample_by_class(codes[labelled], max(limit // 2, limit - len(unlabelled)), generator)
        ]
        unlabelled = generator.choice(unlabelled, min(len(unlabelled), limit - len(labelled)), replace=False)
    rows = np.sort(np.concatenate([labelled, unlabelled]))
    return Pool(rows, read_dense(X, rows), codes[rows])


def learn_with_pool(
    X: Rows, target_rows: np.ndarray, codes: np.ndarray, sources: list[np.ndarray], settings: PairSettings
) -> tuple[TargetFit, np.ndarray]:
    """The fit, and a class for each row of X. `codes` is -1 for its unlabelled rows."""
    pool = _make_pool(X, target_rows, codes, settings)
    known = np.flatnonzero(pool.codes >= 0)
    can_learn = why_no_pairs(pool.codes) is None
    if can_learn:
        fit = learn_target(pool.X, known, pool.codes[known], sources, settings, graph_rows=pool.X)
    else:
        fit = fall_back_on_sources(X, sources, settings)
    if can_learn and settings.self_training and len(known) < len(pool.codes):
        fit = replace(fit, factor=_refit(pool.X, _spread(pool, fit.factor, settings), fit.factor, settings))
        guesses = _spread(pool, fit.factor, settings)
    else:
        guesses = _nearest_in_pool(pool, fit.factor, settings)
    return fit, _label_every_row(X, codes, pool, guesses, fit.factor, settings)


def _refit(X: np.ndarray, guesses: np.ndarray, factor: np.ndarray, settings: PairSettings) -> np.ndarray:
    """F Fᵀ averaged with an RDML metric of the guessed labels. Alone, that would learn the mistakes."""
    options = replace(settings.pairs, pairs="neighbors", rescale=True)
    target = prepare_target(X, np.arange(len(X)), guesses, [], replace(settings, pairs=options))
    task, frame = target.task, target.frame
    [refit] = solve(Problem([task], _REFIT_RIDGE * task.ridge_unit), [task.start()], _REFIT_STOP).factors
    size = task.mean_distance(frame.factor_in(factor))
    refit = frame.factor_out(refit) * np.sqrt(size / (task.mean_distance(refit) or 1.0))
    return narrow_factor(np.hstack([np.sqrt(1 - _REFIT_SHARE) * factor, np.sqrt(_REFIT_SHARE) * refit]))


def _spread(pool: Pool, factor: np.ndarray, settings: PairSettings) -> np.ndarray:
    """A class for each row of the pool, from its graph under F Fᵀ."""
    embedded, known, n_threads = pool.X @ factor, pool.codes >= 0, settings.pairs.n_threads
    present, positions, counts = np.unique(pool.codes[known], return_inverse=True, return_counts=True)
    codes = np.full(len(known), -1)
    codes[known] = positions
    # With more neighbours than a class has rows, most edges would join different classes.
    count = min(settings.n_graph_neighbors, max(2, len(known) // (3 * len(present))))
    graph = neighbor_graph(embedded, count, n_threads=n_threads, sharpness=EDGE_SHARPNESS)
    # A few labels give noisy shares, so they are taken halfway to equal.
    shares = (counts / counts.sum() + 1 / len(counts)) / 2
    trust = np.where(known, 0.0, _TRUST_IN_NEIGHBORS)
    scores = spread_scores(graph, class_scores(codes[:, None], len(present)), trust, 30)
    codes[~known], best = best_classes(sharpen_and_balance(scores[~known], shares, _BALANCE_LIMIT))
    lost = np.flatnonzero(~known)[best == 0]
    codes[lost] = nearest_codes(embedded[lost], embedded[known], positions, n_threads)
    return present[codes]


def _nearest_in_pool(pool: Pool, factor: np.ndarray, settings: PairSettings) -> np.ndarray:
    """The pool's codes, with each -1 replaced by the code of the nearest labelled row."""
    embedded, known, codes = pool.X @ factor, pool.codes >= 0, pool.codes.copy()
    codes[~known] = nearest_codes(embedded[~known], embedded[known], codes[known], settings.pairs.n_threads)
    return codes


def _label_every_row(
    X: Rows, codes: np.ndarray, pool: Pool, pool_codes: np.ndarray, factor: np.ndarray, settings: PairSettings
) -> np.ndarray:
    """A class for each row of X: its own, the pool's, or else that of the nearest landmark of the pool."""
    filled = codes.copy()
    filled[pool.rows] = pool_codes
    missing = np.flatnonzero(filled < 0)
    if len(missing):
        landmarks = sample_by_class(pool_codes, _MOST_LANDMARKS, settings.generator())
        references = pool.X[landmarks] @ factor
        for where, block in row_blocks(X, missing):
            filled[missing[where]] = nearest_codes(
                block @ factor, references, pool_codes[landmarks], settings.pairs.n_threads
            )
    return filled
