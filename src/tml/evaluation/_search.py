"""Scores of a search by Euclidean distance, against classes or against listed matches."""

from typing import Any, NamedTuple

import numpy as np

from tml._core.fit import Labels
from tml._inputs.features import as_array, check_queries_and_gallery
from tml._inputs.keys import check_indices
from tml._inputs.labels import check_labels
from tml._inputs.markers import Hints
from tml._inputs.parameters import integer
from tml._numerics.linalg.statistics import column_medians
from tml._numerics.runtime.memory import Rows, block_slices, read_rows, require_memory, row_blocks

_QUERIES = 256  # In a block.


class RetrievalScores(NamedTuple):
    precision: float
    recall: float
    mean_average_precision: float


def retrieval_scores(
    X: Any, y: Any, X_gallery: Any = None, y_gallery: Any = None, *, k: int = 10, unlabeled: Any = "auto"
) -> RetrievalScores:
    """Rank a gallery by its distance to each query, and score how early the query's own class comes.

    Rows at equal distance share their places, so the order of the gallery does not matter. Unlabelled rows
    are left out, and so are queries whose class has no row to be found.

    Parameters
    ----------
    X : array-like of shape (n_queries, n_features)
        The queries, usually after `transform`.
    y : array-like of shape (n_queries,)
        Their classes.
    X_gallery : array-like of shape (n_gallery, n_features), default=None
        The rows to search. None searches the other rows of X.
    y_gallery : array-like of shape (n_gallery,), default=None
        Their classes.
    k : int, default=10
        How many of the nearest rows count for precision and recall.
    unlabeled : "auto", None or a label, default="auto"
        The marker of unlabelled rows, as in `RDML`.

    Returns
    -------
    precision : float
        The mean share of the k nearest rows that are of the query's class.
    recall : float
        The mean share of the query's class that is among the k nearest.
    mean_average_precision : float
        The mean of the average precision over the whole ranking.
    """
    integer(1).check("k", k)
    if (X_gallery is None) != (y_gallery is None):
        raise ValueError("Give both X_gallery and y_gallery, or neither.")
    among_queries = X_gallery is None
    X, X_gallery = check_queries_and_gallery(X, X_gallery)
    gallery, found = _labelled(X_gallery, y if among_queries else y_gallery, unlabeled, Hints())
    queries, asked = gallery, found
    if not among_queries:
        hints = Hints(classes=found.classes.tolist(), minus_one_is_class=found.minus_one_is_class)
        queries, asked = _labelled(X, y, unlabeled, hints)
    codes, gallery_codes = (labels.codes[labels.labelled_rows] for labels in (asked, found))
    if k > (limit := max(len(gallery) - among_queries, 0)):
        raise ValueError(f"k={k} is above the number of labelled rows to search, {limit}.")
    positions = {label: code for code, label in enumerate(found.classes.tolist())}
    wanted = np.array([positions.get(label, -1) for label in asked.classes.tolist()], dtype=np.intp)[codes]

    # Measuring from the medians removes a large offset, whatever the order, and keeps whole numbers whole.
    origin = column_medians(gallery)
    queries, gallery = queries - origin, gallery - origin
    lengths, own_lengths = (np.einsum("ij,ij->i", rows, rows) for rows in (gallery, queries))
    scores = []
    for where in block_slices(len(queries), len(gallery)):
        table = lengths - 2 * queries[where] @ gallery.T + own_lengths[where, None]
        for query, distances in enumerate(table, where.start):
            relevant = gallery_codes == wanted[query]
            if among_queries:
                distances[query], relevant[query] = np.inf, False
            if relevant.any():
                scores.append(
                    _query_scores(np.sort(distances), np.sort(distances[relevant]), k, own_lengths[query])
                )
    if not scores:
        raise ValueError("No query has a row of its own class to find.")
    return RetrievalScores(*np.mean(scores, axis=0).tolist())


def _labelled(X: Rows, y: Any, unlabeled: Any, hints: Hints) -> tuple[np.ndarray, Labels]:
    labels = check_labels(y, X.shape[0], unlabeled, hints)
    rows = labels.labelled_rows
    require_memory(4 * len(rows) * X.shape[1], f"Scoring {len(rows):,} rows", "Pass fewer rows.")
    return read_rows(X, rows), labels


def _query_scores(
    distances: np.ndarray, relevant: np.ndarray, k: int, length: float
) -> tuple[float, float, float]:
    """Both arrays hold sorted, squared distances from a query of that squared length.

    Rows tied with the k-th fill the places left in proportion.
    """

    def n_within(found: np.ndarray, bars: Any, side: int = 1) -> Any:
        # Copies of a row tie, however the products round at their places in the gallery.
        return found.searchsorted(bars + side * 1e-12 * (length + abs(bars)), "right" if side > 0 else "left")

    edge = distances[k - 1]
    closer, within = n_within(distances, edge, -1), n_within(distances, edge)
    hits_closer, hits_within = n_within(relevant, edge, -1), n_within(relevant, edge)
    hits = float(hits_closer + (hits_within - hits_closer) * (k - closer) / (within - closer))
    precisions = n_within(relevant, relevant) / n_within(distances, relevant)
    return hits / k, hits / len(relevant), float(precisions.mean())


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
