"""Precision, recall and mean average precision of a search by Euclidean distance."""

from typing import Any, NamedTuple

import numpy as np

from tml._core.fit import Labels
from tml._inputs.features import check_queries_and_gallery
from tml._inputs.labels import check_labels
from tml._inputs.markers import Hints
from tml._inputs.parameters import integer
from tml._numerics.linalg.statistics import column_medians
from tml._numerics.runtime.memory import Rows, block_slices, read_rows, require_memory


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
