"""Label propagation over a sparse graph: class scores, their balance, and out-of-distribution rows.

Scores have a row for each point and a column for each class. With many classes they are a CSR array that
keeps only each row's larger entries, so that memory is linear in the rows.
"""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.special import stdtr

from tml._kernels.spreading import spread
from tml._kernels.tables import count_votes
from tml._numerics import tuning
from tml._numerics.neighbors.search import nearest_neighbors

Scores: TypeAlias = Any

MOST_DENSE_CLASSES = 128
_LEAST_SPARSE_SHARE = 0.01
_BALANCING_STEPS = 20
LEAST_CONFIDENCE = 0.5  # A pseudo-label with less is neither learned from nor used as a reference.
_MOST_PROBES = 2000


def class_scores(codes: np.ndarray, n_classes: int, weights: np.ndarray | None = None) -> Scores:
    """Each class's total weight in each row of `codes`, which lists voters' classes. -1 is no vote."""
    weights = np.ones(codes.shape) if weights is None else weights.astype(np.float64, copy=False)
    if n_classes <= MOST_DENSE_CLASSES:
        return count_votes(codes.astype(np.int64, copy=False), weights, n_classes)
    rows, places = np.nonzero(codes >= 0)
    return sp.coo_array((weights[rows, places], (rows, codes[rows, places])), (len(codes), n_classes)).tocsr()


def spread_scores(W: sp.csr_array, seeds: Scores, trust: float | np.ndarray, n_steps: int = 20) -> Scores:
    """Repeat F ← trust · (weighted mean of the neighbours' F) + (1 − trust) · seeds, and scale rows to sum 1.

    `seeds` is zero for unlabelled rows. `trust` in [0, 1] is one number, or one a row: 0 pins a row to its
    seed. A row with no edge keeps its seed, and one that no seed reaches in `n_steps` stays zero.
    """
    trust = np.where(row_sums(W) > 0, trust, 0.0)
    if not sp.issparse(seeds):
        graph = W.indptr.astype(np.int64), W.indices.astype(np.int64), W.data
        return unit_sums(spread(*graph, seeds, trust, n_steps))
    walk, scores, anchor = scale_rows(unit_sums(W), trust), seeds, scale_rows(seeds, 1 - trust)
    for _ in range(n_steps):
        scores = walk @ scores + anchor
        scores.data[unit_sums(scores).data < _LEAST_SPARSE_SHARE] = 0
        scores.eliminate_zeros()
    return unit_sums(scores)


def balance_scores(scores: Scores, shares: np.ndarray, limit: float) -> Scores:
    """Scale each class by a factor within exp(±limit), so that the mean scores come nearest to `shares`.

    These are Sinkhorn's steps, clipped. Under a small limit only rows in doubt change class.
    """
    factors, low, high = np.ones(len(shares)), np.exp(-limit), np.exp(limit)
    for _ in range(_BALANCING_STEPS if limit > 0 else 0):
        totals = (1 / np.maximum(scores @ factors, 1e-100)) @ scores
        factors = np.clip(shares * scores.shape[0] / np.maximum(totals, 1e-100), low, high)
    return unit_sums(scores @ sp.diags_array(factors) if sp.issparse(scores) else scores * factors)


def sharpen_and_balance(scores: Scores, shares: np.ndarray, limit: float) -> Scores:
    """Spreading leaves scores flat, and lets large classes eat small ones. This repairs both."""
    return balance_scores(unit_sums(scores**2), shares, limit)


def best_classes(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best class, and its score."""
    best = np.ravel(scores.argmax(axis=1))
    return best, np.ravel(scores[np.arange(len(best)), best])


def row_sums(scores: Scores) -> np.ndarray:
    return scores @ np.ones(scores.shape[1])


def scale_rows(scores: Scores, factors: np.ndarray) -> Scores:
    if not sp.issparse(scores):
        return scores * factors[:, None]
    data = scores.data * np.repeat(factors, np.diff(scores.indptr))
    return sp.csr_array((data, scores.indices.copy(), scores.indptr.copy()), scores.shape)


def unit_sums(scores: Scores) -> Scores:
    """Rows scaled to sum 1; a zero row stays zero."""
    totals = row_sums(scores)
    totals[totals == 0] = 1
    if not sp.issparse(scores):
        return scores / totals[:, None]
    data = scores.data / np.repeat(totals, np.diff(scores.indptr))
    return sp.csr_array((data, scores.indices.copy(), scores.indptr.copy()), scores.shape)


def in_distribution(X: np.ndarray, known: np.ndarray, graph: sp.csr_array, n_threads: int = 1) -> np.ndarray:
    """From 0 to 1 for each row: whether it lies as near to the `known` rows as they do to each other.

    X must not be in a metric that was fitted to them. One row's distance says little, but rows of an
    unknown class lie together, so each p-value is averaged with those of the unlabelled neighbours.
    """
    scores, labelled = np.ones(len(X)), X[known]
    if known.all() or len(labelled) < 2:
        return scores
    probes = labelled[:: -(-len(labelled) // _MOST_PROBES)]
    usual = nearest_neighbors(probes, labelled, 2, n_threads=n_threads, dtype=np.float32)[0][:, 1]
    found = nearest_neighbors(X[~known], labelled, 1, n_threads=n_threads, dtype=np.float32)[0][:, 0]
    chances = _tail_chances(usual[usual > 0], found)
    smooth = spread_scores(graph[~known][:, ~known], np.c_[chances, 1 - chances], tuning.OOD_SMOOTHING, 5)
    scores[~known] = LEAST_CONFIDENCE * smooth[:, 0] / tuning.OOD_P_VALUE
    return scores.clip(0, 1)


def _tail_chances(usual: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The chance of a value above each one `found`, by Student's t on the upper half of the logarithms."""
    centre = np.median(usual) if len(usual) else np.inf
    above = np.log(usual[usual > centre * (1 + 1e-9)] / centre)
    if len(above) < 2:
        return np.ones(len(found))
    spread = np.sqrt(np.mean(above**2) * (1 + 1 / len(above)))
    return stdtr(len(above), -np.log(np.maximum(found / centre, 1e-12)) / spread)
