"""How early a search by Euclidean distance finds the listed matches."""

from typing import Any, NamedTuple

import numpy as np

from tml._inputs.features import check_queries_and_gallery
from tml._inputs.keys import check_indices
from tml._inputs.parameters import BOOLEAN, integer
from tml._inputs.search import check_grades, match_array
from tml._ranking.measures import query_scores


class RankingScores(NamedTuple):
    hit_rate: float | np.ndarray
    mean_reciprocal_rank: float | np.ndarray
    ndcg: float | np.ndarray


def ranking_scores(
    X: Any, matches: Any, X_gallery: Any = None, *, k: int = 10, grades: Any = None, per_query: bool = False
) -> RankingScores:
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
    grades : array-like of shape (n_matches,), default=None
        What each match gains in nDCG, such as a grade of relevance or a click count. Those of a repeated pair
        add up, and a pair of grade 0 is no match. None gives each distinct pair 1.
    per_query : bool, default=False
        Give each score as an array with an entry for each row of X, NaN for a query with no match.

    Returns
    -------
    hit_rate : float
        hit@k: the share of queries with a match among the k nearest.
    mean_reciprocal_rank : float
        MRR: the mean of 1 over the rank of the first match, however late.
    ndcg : float
        nDCG@k: the mean of the matches' summed grade / log2(1 + rank), as a share of the best possible.
    """
    integer(1).check("k", k)
    BOOLEAN.check("per_query", per_query)
    queries, gallery = check_queries_and_gallery(X, X_gallery)
    pairs = _check_matches(matches, queries.shape[0], None if X_gallery is None else gallery.shape[0])
    own_rows = np.arange(queries.shape[0]) if X_gallery is None else None
    found = query_scores(
        queries, gallery, pairs, check_grades(grades, len(pairs), "grades"), k, own_rows=own_rows
    )
    scores = np.array([found.first_ranks <= k, 1 / found.first_ranks, found.ndcg])
    if not per_query:
        return RankingScores(*scores.mean(axis=1).tolist())
    by_row = np.full((len(scores), queries.shape[0]), np.nan)
    by_row[:, found.queries] = scores
    return RankingScores(*by_row)


def _check_matches(matches: Any, n_queries: int, n_gallery: int | None) -> np.ndarray:
    pairs = match_array(matches, "Pass a third column as grades.")
    first = check_indices(pairs[:, 0], n_queries, "X")
    second = check_indices(pairs[:, 1], n_gallery or n_queries, "X_gallery" if n_gallery else "X")
    if n_gallery is None and (first == second).any():
        raise ValueError(
            f"Row {first[first == second][0]} is matched with itself, but only other rows are searched."
        )
    return np.column_stack([first, second])
