"""Neighbours, and their weighted votes."""

import numpy as np

from tml._numerics.labels.spreading import Scores, class_scores, scale_rows, unit_sums
from tml._numerics.neighbors.search import nearest_neighbors
from tml._rtml import tuning

Lists = tuple[np.ndarray, np.ndarray]  # Rising squared distances, and whose they are.


def search(queries: np.ndarray, references: np.ndarray | None, k: int, n_threads: int) -> Lists:
    """At most k neighbours of each query: among the references or, without any, among the other queries."""
    among_themselves, references = references is None, queries if references is None else references
    k = min(k, len(references) - among_themselves)
    return nearest_neighbors(
        queries, references, k, n_threads=n_threads, exclude_self=among_themselves, dtype=np.float32
    )


def neighborhood(n_rows: int, n_classes: int) -> int:
    """How many neighbours fit well inside a class of average size."""
    usual = n_rows // (tuning.CLASS_TO_NEIGHBORHOOD * n_classes)
    return min(max(usual, tuning.JUDGING_NEIGHBORS), tuning.NEIGHBORS)


def neighbor_votes(squared: np.ndarray, codes: np.ndarray, n_classes: int) -> Scores:
    """Each class's share of the votes, given each row's rising squared distances and its voters' classes."""
    return unit_sums(class_scores(codes, n_classes, closeness(squared, squared[:, :1])))


def keep_rare_classes(scores: Scores, nearest_codes: np.ndarray, shares: np.ndarray) -> Scores:
    """A class too small to fill a neighbourhood loses every vote, so there the nearest row has the say."""
    say = np.maximum(1 - shares[nearest_codes] * len(shares) * tuning.CLASS_TO_NEIGHBORHOOD, 0)
    return scale_rows(scores, 1 - say) + class_scores(nearest_codes[:, None], len(shares), say[:, None])


def closeness(squared: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """1 for the nearest row. Ratios of distances make it sharp near a close match, and flat far from all."""
    return np.divide(nearest, squared, out=np.ones_like(squared), where=squared > 0) ** tuning.CLOSENESS_POWER
