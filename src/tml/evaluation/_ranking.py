"""How early a search by Euclidean distance finds the listed matches."""

from typing import Any, NamedTuple

import numpy as np

from tml._inputs.features import as_array, check_queries_and_gallery
from tml._inputs.keys import check_indices
from tml._inputs.parameters import integer
from tml._numerics.runtime.memory import Rows, block_slices, read_rows, row_blocks

_QUERIES = 256  # In a block.


class RankingScores(NamedTuple):
    hit_rate: float
    mean_reciprocal_rank: float
    ndcg: float


def ranking_scores(X: Any, matches: Any, X_gallery: Any = None, *, k: int = 10) -> RankingScores:
    """Rank a gallery by its distance to each query, and score how early the query's matches come.

    Among unit rows, distance ranks as cosine does. A row that ties with a match comes before it, so the order
    of the gallery does not matter. Queries with no match are left out. Memory does not grow with the gallery.

    Parameters
    ----------
    X : array-like of shape (n_queries, n_features)
        The queries, usually after `transform`.
    matches : array-like of shape (n_matches, 2)
        Each is a row of X and a row of the gallery that it should find. A query may have several.
    X_gallery : array-like of shape (n_gallery, n_features), default=None
        The rows to search. None searches the other rows of X.
    k : int, default=10
        How many of the nearest rows count for the hit rate and nDCG.

    Returns
    -------
    hit_rate : float
        hit@k: the share of queries with a match among the k nearest.
    mean_reciprocal_rank : float
        MRR: the mean of 1 over the rank of the first match, however late.
    ndcg : float
        nDCG@k: the mean of the matches' summed 1 / log2(1 + rank), as a share of the best possible.
    """
    integer(1).check("k", k)
    queries, gallery = check_queries_and_gallery(X, X_gallery)
    pairs = _check_matches(matches, queries.shape[0], None if X_gallery is None else gallery.shape[0])
    asked, starts, owners = np.unique(pairs[:, 0], return_index=True, return_inverse=True)
    blocks = np.split(pairs, starts[_QUERIES::_QUERIES])
    ranks = np.concatenate([_ranks(queries, gallery, block, X_gallery is None) for block in blocks])
    best_ranks, first = np.arange(len(pairs)) - starts[owners] + 1, np.minimum.reduceat(ranks, starts)
    gain, most = (np.bincount(owners, (r <= k) / np.log2(1 + r), len(asked)) for r in (ranks, best_ranks))
    return RankingScores(float(np.mean(first <= k)), float(np.mean(1 / first)), float(np.mean(gain / most)))


def _check_matches(matches: Any, n_queries: int, n_gallery: int | None) -> np.ndarray:
    """Distinct pairs, sorted by query."""
    shape = "matches must have shape (n_matches, 2), each a query's row and a row that it should find"
    try:
        pairs = as_array(matches)
    except ValueError as error:
        raise ValueError(f"{shape}; got lists of different lengths.") from error
    if pairs.ndim != 2 or pairs.shape[1] != 2 or len(pairs) == 0:
        raise ValueError(f"{shape}; got {pairs.shape}.")
    first = check_indices(pairs[:, 0], n_queries, "X")
    second = check_indices(pairs[:, 1], n_gallery or n_queries, "X_gallery" if n_gallery else "X")
    if n_gallery is None and (first == second).any():
        raise ValueError(
            f"Row {first[first == second][0]} is matched with itself, but only other rows are searched."
        )
    return np.unique(np.column_stack([first, second]), axis=0)


def _ranks(queries: Rows, gallery: Rows, pairs: np.ndarray, among_queries: bool) -> np.ndarray:
    """The ranks, from 1, of some queries' matches, rising within each query."""
    asked, starts, owners = np.unique(pairs[:, 0], return_index=True, return_inverse=True)
    # Measuring from a row, not from the origin, removes a large offset.
    origin = read_rows(gallery, slice(1))
    points, bars, slack = read_rows(queries, asked) - origin, np.empty(len(pairs)), np.empty(len(pairs))
    for where, block in row_blocks(gallery, pairs[:, 1]):
        block, own = block - origin, points[owners[where]]
        bars[where] = np.einsum("ij,ij->i", block, block - 2 * own)
        slack[where] = np.einsum("ij,ij->i", block, block) + np.einsum("ij,ij->i", own, own)
    bars += 1e-12 * slack  # A copy of a match ties with it, however the two products round.
    bars = bars[np.lexsort((bars, owners))]
    ranks, ends = np.arange(len(pairs)) - starts[owners] + 1, [*starts[1:], len(pairs)]
    skipped = np.column_stack([owners, pairs[:, 1]])
    if among_queries:
        skipped = np.concatenate([skipped, np.column_stack([np.arange(len(asked)), asked])])
    for where in block_slices(gallery.shape[0], max(len(asked), gallery.shape[1])):
        block = read_rows(gallery, where) - origin
        distances = np.einsum("ij,ij->i", block, block) - 2 * points @ block.T
        here = skipped[(skipped[:, 1] >= where.start) & (skipped[:, 1] < where.stop)]
        distances[here[:, 0], here[:, 1] - where.start] = np.inf
        for line, start, end in zip(distances, starts, ends, strict=True):
            ranks[start:end] += np.sort(line[line <= bars[end - 1]]).searchsorted(bars[start:end], "right")
    return ranks
