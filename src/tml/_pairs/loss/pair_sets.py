"""Which pairs of labelled rows the loss counts, and with what weights."""

from dataclasses import dataclass

import numpy as np

from tml._numerics.labels.validation import ROWS_FOR_PAIRS, places_in_class
from tml._numerics.linalg.statistics import fingerprints
from tml._numerics.neighbors.search import class_neighbors

# Far above rounding, far below any real difference between two distances.
_TIE_BREAK_SIZE = 1e-7


@dataclass(frozen=True)
class PairSet:
    """Index pairs (m x 2) with weights that sum to 1 in size: positive if similar, negative if not."""

    pairs: np.ndarray
    signed_weights: np.ndarray


def weights_of_all_pairs(codes: np.ndarray, balanced: bool) -> tuple[float, float]:
    """The weight of one similar pair and of one dissimilar pair, when every pair counts."""
    n_pairs = len(codes) * (len(codes) - 1) // 2
    n_similar = sum(size * (size - 1) // 2 for size in np.bincount(codes).tolist())
    if not balanced or n_similar in (0, n_pairs):
        return 1 / n_pairs, 1 / n_pairs
    return 0.5 / n_similar, 0.5 / (n_pairs - n_similar)


def every_pair(codes: np.ndarray, balanced: bool) -> PairSet:
    """All pairs as a list, which suits a few hundred rows."""
    first, second = np.triu_indices(len(codes), 1)
    similar, dissimilar = weights_of_all_pairs(codes, balanced)
    return PairSet(
        np.column_stack([first, second]), np.where(codes[first] == codes[second], similar, -dissimilar)
    )


def neighbor_pairs(
    X: np.ndarray, codes: np.ndarray, n_neighbors: int, n_threads: int, most_searched: int | None = None
) -> PairSet:
    """Each row with its nearest rows of its own class and of other classes, half the weight to each sign.

    More than `most_searched` rows are dealt into groups of about so many, and each looks only in its own.
    """
    count, n_groups = min(n_neighbors, len(X) - 1), -(-len(X) // (most_searched or len(X)))
    groups = (places_in_class(codes) // ROWS_FOR_PAIRS + codes) % n_groups
    lists = np.empty((2, len(X), count), np.intp)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        untied = _without_ties(X[rows] if n_groups > 1 else X)
        # float32 only screens candidates: the lists are those of float64.
        found = class_neighbors(untied, codes[rows], count, n_threads=n_threads, dtype=np.float32)
        lists[:, rows] = np.append(rows, -1)[np.array(found[1::2])]
    return _merged(*lists)


def random_pairs(codes: np.ndarray, n_partners: int) -> PairSet:
    """Each row with random rows of its own class and of other classes: "balanced", in linear time."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    start, size = (np.cumsum(sizes) - sizes)[codes, None], sizes[codes, None]
    draws = np.random.default_rng(0).random((2, len(codes), n_partners))
    same = start + (places_in_class(codes)[:, None] + 1 + (draws[0] * (size - 1)).astype(np.intp)) % size
    other = (start + size + (draws[1] * (len(codes) - size)).astype(np.intp)) % len(codes)
    return _merged(np.where(size > 1, order[same], -1), np.where(size < len(codes), order[other], -1))


def weighted_like_all_pairs(pair_set: PairSet, codes: np.ndarray) -> PairSet:
    """A balanced set, with each sign's weight moved to its share of all pairs."""
    sizes, weights = np.bincount(codes), pair_set.signed_weights
    share = float(sizes @ (sizes - 1)) / (len(codes) * (len(codes) - 1))
    weights = weights * np.where(weights > 0, share, 1 - share)
    return PairSet(pair_set.pairs, weights / np.abs(weights).sum())


def _merged(same: np.ndarray, other: np.ndarray) -> PairSet:
    """Each row with its listed partners, where -1 is none."""
    n_rows, keys, weights = len(same), [], []
    for sign, neighbors in ((1.0, same), (-1.0, other)):
        rows, ranks = np.nonzero(neighbors >= 0)
        partners = neighbors[rows, ranks]
        keys.append(np.minimum(rows, partners) * n_rows + np.maximum(rows, partners))
        weights.append(np.full(len(rows), sign / max(len(rows), 1)))
    # Mutual neighbours become one pair of twice the weight.
    distinct, position = np.unique(np.concatenate(keys), return_inverse=True)
    merged = np.bincount(position, np.concatenate(weights))
    return PairSet(
        np.column_stack(np.divmod(distinct, n_rows)).astype(np.intp), merged / np.abs(merged).sum()
    )


def _without_ties(X: np.ndarray) -> np.ndarray:
    """X with one faint extra column that orders equally distant rows by their values alone."""
    untied = np.zeros((len(X), X.shape[1] + 1))
    centred = np.subtract(X, X.mean(axis=0), out=untied[:, :-1])
    size = np.sqrt(np.vdot(untied, untied) / len(X)) or 1.0
    untied[:, -1] = size * np.sqrt(_TIE_BREAK_SIZE) * np.sin(3 / size * fingerprints(centred) + 1)
    return untied
