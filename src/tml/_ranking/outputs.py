"""A fitted search map as it applies to a user's rows, in float64, and its score on them."""

from dataclasses import dataclass

import numpy as np

from tml._core.maps import LinearMap, Map
from tml._numerics.linalg.statistics import unit_rows
from tml._numerics.runtime.memory import Rows, read_rows
from tml._ranking.matches import Matches
from tml._ranking.measures import TOP, query_scores


@dataclass(frozen=True)
class UnitMap(Map):
    """From unit length to unit length. A zero row stays zero."""

    linear: LinearMap
    offset: np.ndarray | None = None

    @property
    def n_outputs(self) -> int:
        return self.linear.n_outputs

    def __call__(self, block: np.ndarray) -> np.ndarray:
        if self.offset is None:
            return unit_rows(self.linear(block))
        return unit_rows(self.linear(unit_rows(block)) + np.outer(block.any(axis=1), self.offset))


@dataclass(frozen=True)
class MappedRows:
    """A table whose rows are mapped as they are read, so that a large one is never mapped whole."""

    table: Rows
    mapping: Map

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape[0], self.mapping.n_outputs

    def __getitem__(self, where: slice | np.ndarray) -> np.ndarray:
        return self.mapping(read_rows(self.table, where))


def mean_ndcg(known: Matches, linear: LinearMap) -> float:
    """When each query searches all the documents but its own row."""
    queries, documents = (linear(side.read().astype(np.float64)) for side in (known.queries, known.documents))
    own_rows = np.full(len(queries), -1)
    _, asked, found = np.intersect1d(known.queries.prints, known.documents.prints, return_indices=True)
    own_rows[asked] = found
    scores = query_scores(
        queries, documents, known.pairs, known.grades, TOP, own_rows=own_rows, by_product=True
    )
    return float(scores.ndcg.mean())
