"""STML: labels spread over the graph in the learned metric, a refit on them, and a second spreading."""

from dataclasses import dataclass, replace

import numpy as np

from tml._numerics.blocks import Rows, row_blocks
from tml._numerics.graph import neighbor_graph
from tml._numerics.neighbors import nearest_neighbors
from tml._numerics.sampling import sample_by_class
from tml._numerics.spreading import balance_scores, spread_labels, unit_sums
from tml._solvers.blend import Blend
from tml._solvers.preparation import read_dense
from tml._solvers.settings import Settings
from tml._solvers.transfer import TargetFit, calibrate, prepare_target, solve_target

TUNE = dict(sharp=3.0, trust=0.9, limit=1.0, ridge=0.1, share=0.5, keep=1.0, rounds=1, smooth=1.0)
_MOST_LANDMARKS = 4096


@dataclass(frozen=True)
class Pool:
    """The target rows that the graph is built on. `codes` is -1 for the unlabelled ones."""

    rows: np.ndarray
    X: np.ndarray
    codes: np.ndarray


def make_pool(X: Rows, target_rows: np.ndarray, codes: np.ndarray, settings: Settings) -> Pool:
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
    pool: Pool, sources: list[np.ndarray], settings: Settings, self_training: bool
) -> tuple[TargetFit, np.ndarray]:
    """The fit, and a class for each row of the pool."""
    known = pool.codes >= 0
    target = prepare_target(pool.X, np.flatnonzero(known), pool.codes[known], sources, settings, pool.X)
    weights, blend = calibrate(target, settings)
    fit = solve_target(target, weights, blend, settings)
    if not self_training or known.all():
        return fit, nearest_codes(pool.X @ fit.factor, pool.codes, settings)
    for _ in range(TUNE["rounds"]):
        scores = spread(pool, fit.factor, settings)
        guesses = scores.argmax(axis=1)
        confidence = np.where(known, 2.0, scores.max(axis=1))
        sure = np.flatnonzero(confidence >= np.quantile(confidence, 1 - TUNE["keep"]))
        target = prepare_target(pool.X, sure, guesses[sure], sources, settings)
        # Guessed labels are noisy, and cannot be cross-validated: they favour the metric that made them.
        ridge = max(weights.ridge, TUNE["ridge"] * target.task.ridge_unit)
        rest = TUNE["share"]
        leaning = Blend(1 - rest * (1 - blend.target), rest * blend.identity, rest * blend.sources)
        fixed = replace(settings, ridge=ridge, transfer_weight=0.0, manifold_weight=0.0)
        refit = solve_target(target, replace(fit.optimum.weights, ridge=ridge), leaning, fixed)
        solution = refit.optimum.solution
        solution = replace(solution, converged=solution.converged and fit.optimum.solution.converged)
        fit = replace(
            refit,
            optimum=replace(refit.optimum, solution=solution, weights=fit.optimum.weights),
            relevance=fit.relevance,
        )
    return fit, spread(pool, fit.factor, settings).argmax(axis=1)


def spread(pool: Pool, factor: np.ndarray, settings: Settings) -> np.ndarray:
    """Class scores for the pool, from its graph under F Fᵀ."""
    embedded, known = pool.X @ factor, pool.codes >= 0
    present, codes = np.unique(pool.codes[known], return_inverse=True)
    compact = np.full(len(known), -1)
    compact[known] = codes
    graph = neighbor_graph(
        embedded, settings.n_graph_neighbors, n_threads=settings.pairs.n_threads, sharpness=TUNE["sharp"]
    )
    scores = spread_labels(graph, compact, len(present), TUNE["trust"])
    if (unreached := ~scores.any(axis=1)).any():
        scores[unreached, nearest_codes(embedded, compact, settings)[unreached]] = 1
    counts = np.bincount(codes) + TUNE["smooth"] * len(codes) / len(present)
    scores[~known] = balance_scores(unit_sums(scores[~known] ** 2), counts / counts.sum(), TUNE["limit"])
    out = np.zeros((len(known), present.max() + 1))
    out[:, present] = scores
    return out


def nearest_codes(embedded: np.ndarray, codes: np.ndarray, settings: Settings) -> np.ndarray:
    """`codes`, with each -1 replaced by the code of the nearest labelled row."""
    known, filled = codes >= 0, codes.copy()
    if not known.all():
        _, nearest = nearest_neighbors(
            embedded[~known], embedded[known], 1, n_threads=settings.pairs.n_threads, dtype=np.float32
        )
        filled[~known] = codes[known][nearest[:, 0]]
    return filled


def label_every_row(
    X: Rows, codes: np.ndarray, pool: Pool, pool_codes: np.ndarray, factor: np.ndarray, settings: Settings
) -> np.ndarray:
    """A class for each row of X: its own, the pool's, or else that of the nearest landmark of the pool."""
    filled = codes.copy()
    filled[pool.rows] = pool_codes
    missing = np.flatnonzero(filled < 0)
    if len(missing):
        landmarks = sample_by_class(pool_codes, _MOST_LANDMARKS, settings.generator())
        references = pool.X[landmarks] @ factor
        for where, block in row_blocks(X, missing):
            _, nearest = nearest_neighbors(
                block @ factor, references, 1, n_threads=settings.pairs.n_threads, dtype=np.float32
            )
            filled[missing[where]] = pool_codes[landmarks[nearest[:, 0]]]
    return filled
