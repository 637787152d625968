"""Splitting pairs so that the test side holds only queries that training has not seen."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from tml._inputs.labels import check_groups
from tml._inputs.pairs import as_triplets, check_matches, tuple_array
from tml._inputs.parameters import Rule, check_parameters, integer, make_generator, number
from tml._kernels.groups import chain_groups
from tml._ranking.matches import ABSENT, row_prints
from tml.evaluation._protocols import Split

# A chain with more than this share of the matches, and more than so many rows, is split by its queries.
_LARGEST_SHARE, _MOST_ROWS = 1 / 4, 64


class MatchSplit(BaseCrossValidator):
    """Random splits of pairs or triplets that keep each group, joined by a chain of matches, on one side.

    A dissimilar pair whose rows fall on different sides is left out. A triplet goes with its match.

    Where relevance is many-to-many, chains join most rows. A chain of over 64 rows that holds over a quarter
    of the matches is split by query: its documents can then be on both sides, but a test query is in no
    training pair.

    Parameters
    ----------
    share : float, default=0.8
        The share of the groups that train.
    n_splits : int, default=5
        The number of random draws.
    random_state : int, Generator or None, default=None
        Seeds the draws. None is a fixed seed.

    See Also
    --------
    ranking_scores : Scores the matches that were held out.
    tml.RankingTML : Learns from the others.

    References
    ----------
    S. Kaufman, S. Rosset, C. Perlich and O. Stitelman, "Leakage in data mining: formulation, detection, and
    avoidance", ACM Transactions on Knowledge Discovery from Data 6(4), 2012.

    Examples
    --------
    >>> from tml.evaluation import MatchSplit
    >>> matches = [(0, 1), (1, 2), (3, 4), (4, 5)]  # Two chains of rows.
    >>> sorted(side.tolist() for side in next(MatchSplit(share=0.5).split(matches)))
    [[0, 1], [2, 3]]
    """

    _parameter_rules: ClassVar[dict[str, Rule]] = {
        "share": number(lambda share: 0 < share < 1, "a number between 0 and 1"),
        "n_splits": integer(1),
    }

    def __init__(self, share: float = 0.8, *, n_splits: int = 5, random_state: Any = None) -> None:
        self.share = share
        self.n_splits = n_splits
        self.random_state = random_state

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the sorted positions ``(train, test)`` in X of each split.

        Parameters
        ----------
        X : array of shape (n, 2), (n, 3), (n, 2, n_features) or (n, 3, n_features)
            Pairs or triplets, as `RankingTML` takes them. Equal indices, keys or points are one row.
        y : array of shape (n,), default=None
            For pairs only: 1 or True for a match; -1, 0 or False for a non-match. None is all matches.
        groups : array of shape (n,), default=None
            A group for each pair, such as its topic or its user, to keep on one side in place of the chains.
        """
        check_parameters(self)
        triplets = _numbered(tuple_array(X, triplets=True), y)
        is_match = triplets[:, 1] != ABSENT
        if groups is None:
            ends, follows = _groups_of_ends(triplets, is_match)
        else:
            ends = np.tile(check_groups(groups, len(triplets), "pairs")[:, None], 2)
            follows = np.zeros(len(ends), dtype=bool)
        matched = np.unique(ends[is_match, 0])
        if len(matched) < 2:
            raise ValueError(f"A split needs two groups of matches, but these form {len(matched)}.")
        return self._splits(ends, follows, matched, max(ends.max(), triplets.max()) + 1)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of splits. The arguments are ignored."""
        return self.n_splits

    def _splits(
        self, ends: np.ndarray, follows: np.ndarray, matched: np.ndarray, size: int
    ) -> Iterator[Split]:
        generator = make_generator(self.random_state)
        n_training = min(max(round(self.share * len(matched)), 1), len(matched) - 1)
        for _ in range(self.n_splits):
            trains = generator.random(size) < self.share  # For the rows that match none.
            trains[matched] = generator.permutation(len(matched)) < n_training
            first, second = trains[ends].T
            yield np.flatnonzero(first & second), np.flatnonzero(~first & (follows | ~second))


def _groups_of_ends(triplets: np.ndarray, is_match: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The group of each pair's two rows, and whether the second may follow its query to the test side."""
    pairs = np.column_stack([triplets[:, 0], np.where(is_match, triplets[:, 1], triplets[:, 2])])
    n_rows = triplets.max(initial=0) + 1
    chains = chain_groups(pairs[is_match], n_rows)
    n_matches = np.bincount(chains[pairs[is_match, 0]], minlength=n_rows)
    is_large = (n_matches > _LARGEST_SHARE * n_matches.sum()) & (
        np.bincount(chains, minlength=n_rows) > _MOST_ROWS
    )
    ends = np.where(is_large[chains], np.arange(n_rows), chains)[pairs]
    follows = is_large[chains[pairs[:, 1]]]
    ends[:, 1] = np.where(follows & ~np.isin(pairs[:, 1], pairs[:, 0]), ends[:, 0], ends[:, 1])
    return ends, follows


def _numbered(X: np.ndarray, y: Any) -> np.ndarray:
    """Triplets in which equal rows have one number."""
    if X.ndim == 3:
        table = check_matches(X, y, None, None, np.array([1]))[0].table
        X = row_prints(table, np.arange(table.shape[0])).reshape(X.shape[:2])
    elif (X != X).any():
        raise ValueError("X holds NaN in place of an index.")
    indices = np.unique(X, return_inverse=True)[1].reshape(X.shape).astype(np.int64)
    return as_triplets(indices, y, np.array([1]))[0]
