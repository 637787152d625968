"""Class scores spread over a sparse graph, and pulled toward known class shares."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

EDGE_SHARPNESS = 3.0  # Of a graph to spread over.
_BALANCING_STEPS = 20
_SCORE_FLOOR = 1e-6


def spread_scores(
    W: sp.csr_array, seeds: np.ndarray, trust: float | np.ndarray, n_steps: int = 20
) -> np.ndarray:
    """Repeat F ← trust · (weighted mean of the neighbours' F) + (1 − trust) · seeds, and scale rows to sum 1.

    `seeds` is n x classes, zero for unlabelled rows. `trust` in [0, 1] is one number, or one a row: 0 pins a
    row to its seed. A row with no edge keeps its seed, and one that no seed reaches in `n_steps` stays zero.
    """
    degrees = W @ np.ones(W.shape[0])
    trust = np.where(degrees > 0, trust, 0.0)
    lengths = np.diff(W.indptr)
    shares = W.data / np.repeat(np.where(degrees > 0, degrees, 1.0), lengths)
    walk = sp.csr_array((shares * np.repeat(trust, lengths), W.indices, W.indptr), W.shape)
    scores, anchor = seeds, (1 - trust)[:, None] * seeds
    for _ in range(n_steps):
        scores = walk @ scores
        scores += anchor
    return unit_sums(scores)


def spread_and_balance(
    W: sp.csr_array | None,
    seeds: np.ndarray,
    trust: np.ndarray,
    free: np.ndarray | slice,
    shares: np.ndarray,
    limit: float,
    n_steps: int = 20,
    unreached: Callable[[np.ndarray], np.ndarray] | None = None,
) -> np.ndarray:
    """A class for each of the `free` rows. `unreached` labels the mask of rows that no seed reached."""
    scores = seeds if W is None else spread_scores(W, seeds, trust, n_steps)
    if unreached is not None and (lost := scores.sum(axis=1) == 0).any():
        scores[lost, unreached(lost)] = 1
    return balance_scores(unit_sums(scores[free] ** 2), shares, limit).argmax(axis=1)


def balance_scores(scores: np.ndarray, shares: np.ndarray, limit: float) -> np.ndarray:
    """Scale each class by a factor within exp(±limit), so that the mean scores come nearest to `shares`.

    These are Sinkhorn's steps, clipped. Under a small limit only rows in doubt change class.
    """
    scores = scores + _SCORE_FLOOR
    factors = np.ones(len(shares))
    low, high = np.exp(-limit), np.exp(limit)
    for _ in range(_BALANCING_STEPS if limit > 0 else 0):
        factors = np.clip(shares * len(scores) / ((1 / (scores @ factors)) @ scores), low, high)
    return unit_sums(scores * factors)


def unit_sums(scores: np.ndarray) -> np.ndarray:
    """Rows scaled to sum 1; a zero row stays zero."""
    totals = (scores @ np.ones(scores.shape[1]))[:, None]
    return scores / np.where(totals > 0, totals, 1.0)
