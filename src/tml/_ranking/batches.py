"""Which queries a step learns from, and which documents they are ranked against."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tml._ranking.matches import Matches, renumbered


@dataclass(frozen=True)
class BatchSize:
    n_queries: int
    n_documents: int  # More only if that many are needed for a match and a non-match of each query.
    n_candidates: int  # The first documents. The others compete only where a query lists them.


@dataclass(frozen=True)
class Batch:
    """Unit documents, then unit queries. Query i lists the rows listed[starts[i]:starts[i + 1]]."""

    rows: np.ndarray
    ids: np.ndarray  # The same for equal rows. A query's own row is not its rival.
    n_candidates: int
    starts: np.ndarray
    listed: np.ndarray
    shares: np.ndarray  # Each query's grades, scaled to sum to 1.

    @property
    def n_queries(self) -> int:
        return len(self.starts) - 1

    @property
    def first_query(self) -> int:
        return len(self.rows) - self.n_queries


def batches(known: Matches, size: BatchSize, generator: np.random.Generator) -> Iterator[Batch]:
    """Without end. Each query has its turn before any has a second."""
    n_parts = -(-len(known.asked) // size.n_queries)
    if n_parts == 1 and len(known.documents) <= size.n_candidates:
        whole = _batch(known, known.asked, size, generator)
        while True:
            yield whole
    while True:
        for queries in np.array_split(generator.permutation(known.asked), n_parts):
            yield _batch(known, queries, size, generator)


def draw_documents(
    known: Matches, queries: np.ndarray, n_documents: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Documents for these queries, the (query, document) positions of the pairs among them, and their grades.

    One match of each query comes first, then one non-match of each, then a second of both, and so on. Other
    documents fill any room that is left.
    """
    lengths = np.diff(known.starts)[queries]
    owners = np.repeat(np.arange(len(queries)), lengths)
    entries = np.arange(len(owners)) + (known.starts[queries] - np.cumsum(lengths) + lengths)[owners]
    listed, grades = known.pairs[entries, 1], known.grades[entries]
    # Each list is read in a circle, from a random place.
    _, first, lists, sizes = np.unique(2 * owners + (grades == 0), True, True, True)
    places = np.arange(len(owners)) - first[lists] + generator.integers(sizes)[lists]
    turns = 2 * (places % sizes[lists]) + (grades == 0)
    n_documents = min(max(n_documents, len(sizes)), len(known.documents))
    others = generator.choice(len(known.documents), n_documents, replace=False)
    wanted = np.concatenate([listed[np.argsort(turns, kind="stable")], others])
    documents = wanted[np.sort(np.unique(wanted, return_index=True)[1])[:n_documents]]
    positions = np.full(len(known.documents), -1)
    positions[documents] = np.arange(n_documents)
    drawn = positions[listed] >= 0
    return documents, np.column_stack([owners, positions[listed]])[drawn], grades[drawn]


def _batch(known: Matches, queries: np.ndarray, size: BatchSize, generator: np.random.Generator) -> Batch:
    documents, pairs, grades = draw_documents(known, queries, size.n_documents, generator)
    owners, listed = pairs.T.copy()
    prints = np.concatenate([known.documents.prints[documents], known.queries.prints[queries]])
    return Batch(
        rows=np.concatenate([known.documents.read(documents), known.queries.read(queries)]),
        ids=renumbered(prints)[1].astype(np.int32),
        n_candidates=min(size.n_candidates, len(documents)),
        starts=owners.searchsorted(np.arange(len(queries) + 1)),
        listed=listed,
        shares=grades / np.bincount(owners, grades)[owners],
    )
