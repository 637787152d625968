"""Precision, recall and mean average precision of a search by Euclidean distance."""

from typing import Any, NamedTuple

import numpy as np

from tml._inputs.features import check_features
from tml._inputs.labels import check_labels
from tml._inputs.parameters import integer
from tml._numerics.blocks import block_slices, read_rows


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
        The marker of rows with no label, beside None and NaN.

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
    queries, codes, classes = _labelled(X, y, unlabeled)
    gallery, gallery_codes, gallery_classes = (
        (queries, codes, classes) if among_queries else _labelled(X_gallery, y_gallery, unlabeled)
    )
    if queries.shape[1] != gallery.shape[1]:
        raise ValueError(f"X has {queries.shape[1]} features, but X_gallery has {gallery.shape[1]}.")
    if k > (limit := max(len(gallery) - among_queries, 0)):
        raise ValueError(f"k={k} is above the number of labelled rows to search, {limit}.")
    positions = {label: code for code, label in enumerate(gallery_classes)}
    wanted = np.array([positions.get(label, -1) for label in classes], dtype=np.intp)[codes]

    # Measuring from a row, not from the mean, removes a large offset and keeps whole numbers whole.
    queries, gallery = queries - gallery[0], gallery - gallery[0]
    lengths = np.einsum("ij,ij->i", gallery, gallery)
    scores = []
    for where in block_slices(len(queries), len(gallery)):
        for query, distances in enumerate(lengths - 2 * queries[where] @ gallery.T, where.start):
            relevant = gallery_codes == wanted[query]
            if among_queries:
                distances[query], relevant[query] = np.inf, False
            if relevant.any():
                scores.append(_query_scores(np.sort(distances), np.sort(distances[relevant]), k))
    if not scores:
        raise ValueError("No query has a row of its own class to find.")
    return RetrievalScores(*np.mean(scores, axis=0).tolist())


def _labelled(X: Any, y: Any, unlabeled: Any) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    X = check_features(None, X, reset=False)
    labels = check_labels(y, X.shape[0], unlabeled)
    rows = labels.labelled_rows
    return read_rows(X, rows), labels.codes[rows], labels.classes.tolist()


def _query_scores(distances: np.ndarray, relevant: np.ndarray, k: int) -> tuple[float, float, float]:
    """Both arrays are sorted. Rows tied with the k-th fill the places left in proportion."""
    edge = distances[k - 1]
    closer, within = distances.searchsorted(edge), distances.searchsorted(edge, "right")
    hits_closer, hits_within = relevant.searchsorted(edge), relevant.searchsorted(edge, "right")
    hits = float(hits_closer + (hits_within - hits_closer) * (k - closer) / (within - closer))
    precisions = relevant.searchsorted(relevant, "right") / distances.searchsorted(relevant, "right")
    return hits / k, hits / len(relevant), float(precisions.mean())
