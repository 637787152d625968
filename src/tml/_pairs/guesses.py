"""Classes for the unlabelled rows of a pool, in a learned metric."""

import numpy as np

from tml._numerics import tuning as shared_tuning
from tml._numerics.graph import neighbor_graph
from tml._numerics.spreading import best_classes, class_scores, sharpen_and_balance, spread_scores, unit_sums
from tml._numerics.statistics import group_means
from tml._numerics.votes import nearest_codes
from tml._pairs import tuning
from tml._pairs.settings import PairSettings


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
