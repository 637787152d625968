"""Splitting pairs so that no product, query or document is matched on both sides."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from tml._inputs.pairs import as_triplets, check_matches, tuple_array
from tml._inputs.parameters import Rule, check_parameters, integer, make_generator, number
from tml._kernels.groups import chain_groups
from tml._ranking.matches import ABSENT, row_prints
from tml.evaluation._protocols import Split


class MatchSplit(BaseCrossValidator):
    """Random splits of pairs or triplets that keep each group, joined by a chain of matches, on one side.

    A dissimilar pair whose rows fall on different sides is left out. A triplet goes with its match.

    Parameters
    ----------
    share : float, default=0.8
        The share of the groups that train.
    n_splits : int, default=5
        The number of random draws.
    random_state : int, Generator or None, default=None
        Seeds the draws. None is a fixed seed.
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
        groups : None
            Ignored: the groups follow from the matches.
        """
        check_parameters(self)
        triplets = _numbered(tuple_array(X, triplets=True), y)
        is_match = triplets[:, 1] != ABSENT
        chains = chain_groups(triplets[is_match, :2], triplets.max(initial=0) + 1)
        ends = chains[np.column_stack([triplets[:, 0], np.where(is_match, triplets[:, 1], triplets[:, 2])])]
        matched = np.unique(ends[is_match])
        if len(matched) < 2:
            raise ValueError(f"A split needs two groups of matches, but these form {len(matched)}.")
        return self._splits(ends, matched, len(chains))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of splits. The arguments are ignored."""
        return self.n_splits

    def _splits(self, ends: np.ndarray, matched: np.ndarray, n_rows: int) -> Iterator[Split]:
        generator = make_generator(self.random_state)
        n_training = min(max(round(self.share * len(matched)), 1), len(matched) - 1)
        for _ in range(self.n_splits):
            trains = generator.random(n_rows) < self.share  # For the rows that match none.
            trains[matched] = generator.permutation(len(matched)) < n_training
            yield np.flatnonzero(trains[ends].all(axis=1)), np.flatnonzero(~trains[ends].any(axis=1))


def _numbered(X: np.ndarray, y: Any) -> np.ndarray:
    """Triplets in which equal rows have one number."""
    if X.ndim == 3:
        table = check_matches(X, y, None, None, np.array([1]))[0].table
        X = row_prints(table, np.arange(table.shape[0])).reshape(X.shape[:2])
    elif (X != X).any():
        raise ValueError("X holds NaN in place of an index.")
    indices = np.unique(X, return_inverse=True)[1].reshape(X.shape).astype(np.int64)
    return as_triplets(indices, y, np.array([1]))[0]
