"""How early a search of a whole gallery finds the listed matches."""

from dataclasses import dataclass

import numpy as np

from tml._numerics.runtime.memory import Rows, block_slices, read_rows, row_blocks

TOP = 10
_QUERIES = 256  # In a block.


@dataclass(frozen=True)
class QueryScores:
    queries: np.ndarray  # Those that have a match, rising.
    first_ranks: np.ndarray  # From 1.
    ndcg: np.ndarray


def ideal_gains(owners: np.ndarray, grades: np.ndarray, k: int) -> np.ndarray:
    """The gain of each query's best possible top k. The pairs go by query, then by falling grade."""
    return _discounted(owners, grades, np.arange(len(owners)) - owners.searchsorted(owners) + 1, k)


def query_scores(
    queries: Rows,
    gallery: Rows,
    pairs: np.ndarray,
    counts: np.ndarray | None,
    k: int,
    *,
    own_rows: np.ndarray | None = None,
    by_product: bool = False,
) -> QueryScores:
    """Of a search by Euclidean distance, or by inner product. A repeated pair's `counts` add up.

    `own_rows` gives each query's own place in the gallery, which it does not search, or -1.
    """
    pairs, places = np.unique(pairs, axis=0, return_inverse=True)
    grades = np.ones(len(pairs)) if counts is None else np.bincount(places.ravel(), counts)
    order = np.lexsort((-grades, pairs[:, 0]))
    pairs, grades = (part[order[grades[order] > 0]] for part in (pairs, grades))
    asked, starts, owners = np.unique(pairs[:, 0], return_index=True, return_inverse=True)
    blocks = np.split(pairs, starts[_QUERIES::_QUERIES])
    ranks = np.concatenate([_ranks(queries, gallery, block, own_rows, by_product) for block in blocks])
    ndcg = _discounted(owners, grades, ranks, k) / ideal_gains(owners, grades, k)
    return QueryScores(asked, np.minimum.reduceat(ranks, starts), ndcg)


def _discounted(owners: np.ndarray, grades: np.ndarray, ranks: np.ndarray, k: int) -> np.ndarray:
    return np.bincount(owners, grades * (ranks <= k) / np.log2(1 + ranks))


def _ranks(
    queries: Rows, gallery: Rows, pairs: np.ndarray, own_rows: np.ndarray | None, by_product: bool
) -> np.ndarray:
    """The rank of each of some queries' matches. Among matches that tie, the later pair comes first."""
    asked, starts, owners = np.unique(pairs[:, 0], return_index=True, return_inverse=True)
    # Measuring from a row, not from the origin, removes a large offset.
    origin = 0.0 if by_product else read_rows(gallery, slice(1))
    points, bars, slack = read_rows(queries, asked) - origin, np.empty(len(pairs)), np.empty(len(pairs))

    def squares(rows: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", rows, rows)

    for where, block in row_blocks(gallery, pairs[:, 1]):
        block, own = block - origin, points[owners[where]]
        bars[where] = (0 if by_product else squares(block)) - 2 * np.einsum("ij,ij->i", block, own)
        slack[where] = squares(block) + squares(own)
    # A copy of a match ties with it, however the two products round.
    bars += 1e-12 * np.maximum.reduceat(slack, starts)[owners]
    order = np.lexsort((-np.arange(len(pairs)), bars, owners))
    bars, ends = bars[order], [*starts[1:], len(pairs)]
    ranks = np.arange(len(pairs)) - starts[owners] + 1
    skipped = np.column_stack([owners, pairs[:, 1]])
    if own_rows is not None:
        skipped = np.concatenate([skipped, np.column_stack([np.arange(len(asked)), own_rows[asked]])])
    for where in block_slices(gallery.shape[0], max(len(asked), gallery.shape[1])):
        block = read_rows(gallery, where) - origin
        distances = (0 if by_product else squares(block)) - 2 * points @ block.T
        here = skipped[(skipped[:, 1] >= where.start) & (skipped[:, 1] < where.stop)]
        distances[here[:, 0], here[:, 1] - where.start] = np.inf
        for line, start, end in zip(distances, starts, ends, strict=True):
            ranks[start:end] += np.sort(line[line <= bars[end - 1]]).searchsorted(bars[start:end], "right")
    return ranks[np.argsort(order)]
