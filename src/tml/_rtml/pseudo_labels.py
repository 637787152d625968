"""Pseudo-labels of the target, for the class-wise term of Ding and Fu's equation 4.

The paper takes the nearest source row. Spreading over the target's graph, and the linear labeller, are ours.
"""

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.special import softmax

from tml._numerics import tuning as shared_tuning
from tml._numerics.labels import spreading
from tml._numerics.labels.spreading import Scores
from tml._numerics.linalg.statistics import group_means, unit_rows
from tml._numerics.neighbors.graph import graph_of_lists
from tml._numerics.neighbors.search import nearest_codes, nearest_neighbors
from tml._numerics.runtime.threads import map_rows
from tml._rtml import tuning
from tml._rtml.domains import (
    Domains,
    closeness,
    keep_rare_classes,
    neighbor_votes,
    neighborhood,
    search,
    with_ridge,
)
from tml._rtml.safeguards import Shift
from tml._rtml.settings import RtmlSettings

_NO_LIMIT = 10.0  # On the logarithm of a balancing factor.
_SHARPNESS_GRID = 2.0 ** np.arange(0, 7, 0.5)


def nearest_labels(domains: Domains, embedded: np.ndarray, n_threads: int) -> np.ndarray:
    """Each target row's known class, or else that of the nearest known row."""
    found = nearest_codes(embedded[domains.unknown], embedded[domains.known], domains.codes, n_threads)
    return np.r_[domains.known_target_codes, found]


class SpreadingLabeller:
    """Mixes neighbours' votes with a linear labeller, spreads the scores over the target, and balances them.

    `embedded` is a first embedding, in which the votes are scored on held-out known rows.
    """

    def __init__(
        self, domains: Domains, shift: Shift, embedded: np.ndarray, unit_length: bool, settings: RtmlSettings
    ) -> None:
        class_balance, n_threads = settings.class_balance, settings.n_threads
        self.domains, self.separation, self.n_threads = domains, shift.separation, n_threads
        self.n_voters = neighborhood(len(domains.codes), domains.n_classes)
        self.linear = LinearLabeller(domains, unit_length, n_threads)
        held_out = domains.halves[1]
        squared, voters = search(embedded[held_out], embedded[domains.known], self.n_voters + 1, n_threads)
        guesses = spreading.best_classes(self._votes(squared[:, 1:], voters[:, 1:]))[0]
        n_errors = np.count_nonzero(guesses != domains.codes[held_out])
        self.linear_weight = float((n_errors + 1) / (n_errors + self.linear.n_errors + 2))

        squared, voters = search(
            domains.rows[domains.unknown], domains.rows[domains.known], self.n_voters, n_threads
        )
        self.plain_votes, self.plain_codes = self._votes(squared, voters), domains.codes[voters[:, 0]]
        self.shares = shift.shares if class_balance == "auto" else domains.shares
        self.balance_limit = None if class_balance == "auto" else _NO_LIMIT * bool(class_balance)

    def labels(self, embedded: np.ndarray, within: np.ndarray) -> np.ndarray:
        """A class for each target row. `within` is the covariance within classes, as far as it is known."""
        domains = self.domains
        to_known, voters = search(
            embedded[domains.unknown], embedded[domains.known], self.n_voters, self.n_threads
        )
        learned_votes = self._votes(to_known, voters)
        votes = (1 - tuning.PLAIN_VOTES) * learned_votes + tuning.PLAIN_VOTES * self.plain_votes
        linear = self.linear.probabilities(within, self.shares ** (1 - tuning.EVENNESS))
        limit = self.balance_limit
        if limit is None:
            # The first round has yet to align the classes. Rows forced into absent ones now would stay there.
            limit, self.balance_limit = 0.0, self._room_to_balance(votes, linear)
        scores = (1 - self.linear_weight) * votes + self.linear_weight * linear
        scores = spreading.sharpen_and_balance(self._spread(scores, embedded, to_known), self.shares, limit)
        scores = keep_rare_classes(scores, self.plain_codes, domains.shares)
        return np.r_[domains.known_target_codes, spreading.best_classes(scores)[0]]

    def linear_labels(self) -> np.ndarray:
        """Those of the linear rule, fitted to the known rows alone."""
        domains = self.domains
        scores = self.linear.probabilities(domains.known_within, domains.shares)
        scores = keep_rare_classes(scores, self.plain_codes, domains.shares)
        return np.r_[domains.known_target_codes, spreading.best_classes(scores)[0]]

    def _votes(self, squared: np.ndarray, voters: np.ndarray) -> Scores:
        return neighbor_votes(squared, self.domains.codes[voters], self.domains.n_classes)

    def _room_to_balance(self, votes: Scores, linear: Scores) -> float:
        """Balancing repairs errors and makes new ones, so it has room only where the labellers disagree.

        A shift makes a few classes draw the rows of many others. With only two classes, that cannot be told
        from a change of shares.
        """
        disagreement = np.mean(spreading.best_classes(votes)[0] != spreading.best_classes(linear)[0])
        room = tuning.BALANCE_RATE * disagreement * np.log(self.domains.n_classes - 1)
        return float(min(room, tuning.MOST_BALANCE))

    def _spread(self, scores: Scores, embedded: np.ndarray, to_known: np.ndarray) -> Scores:
        """A row follows its target neighbours more where they are nearer than any known row."""
        domains, pinned = self.domains, self.domains.known_target_codes
        if domains.n_target < 2:
            return scores
        n_edges = neighborhood(domains.n_target, domains.n_classes)
        squared, others = search(embedded[domains.target], None, n_edges, self.n_threads)
        to_target = squared[len(pinned) :]
        nearest = np.minimum(to_known[:, :1], to_target[:, :1])
        known, target = (closeness(part, nearest).sum(axis=1) for part in (to_known, to_target))
        # Where votes err more than a linear rule, neighbours share something other than their class.
        known *= max(1, self.linear_weight / (1 - self.linear_weight))
        most = tuning.UNSHIFTED_TRUST + (1 - tuning.UNSHIFTED_TRUST) * self.separation
        trust = np.r_[np.zeros(len(pinned)), most * target / (target + known)]
        stack = sp.vstack if sp.issparse(scores) else np.vstack
        seeds = stack([spreading.class_scores(pinned[:, None], domains.n_classes), scores])
        graph = graph_of_lists(squared, others, shared_tuning.EDGE_SHARPNESS)
        return spreading.spread_scores(graph, seeds, trust)[len(pinned) :]


class LinearLabeller:
    """Its sharpness is fitted, and its errors counted, on the known rows that `domains.halves` holds out.

    Angles, unlike distances, survive a change of gain or contrast. Without `unit_length` they are seen from
    a point above the rows' centre, so that a class that lies at the centre has a direction too.
    """

    def __init__(self, domains: Domains, unit_length: bool, n_threads: int) -> None:
        self.domains, self.unit_length, self.n_threads = domains, unit_length, n_threads
        self.centre = domains.rows[domains.known].mean(axis=0)
        fitted, held_out = domains.halves
        means = self._means(fitted)
        cosines, classes = self._cosines(domains.rows[held_out], means, domains.half_within)
        right, log_shares = classes == domains.codes[held_out, None], _log(domains.shares)[classes]

        def likelihood(sharpness: float) -> float:
            chances = softmax(sharpness * cosines + log_shares, axis=1)
            return np.log((chances * right).sum(axis=1) + shared_tuning.LIKELIHOOD_FLOOR).sum().round(6)

        self.sharpness = max(_SHARPNESS_GRID, key=likelihood)
        best = (self.sharpness * cosines + log_shares).argmax(axis=1)
        self.n_errors = np.count_nonzero(~right[np.arange(len(best)), best])
        self.means = self._means(domains.known)

    def probabilities(self, within: np.ndarray, shares: np.ndarray) -> Scores:
        """For the rows of unknown class, given a covariance within classes and the classes' prior weights."""
        domains = self.domains
        cosines, classes = self._cosines(domains.rows[domains.unknown], self.means, within)
        chances = softmax(self.sharpness * cosines + _log(shares)[classes], axis=1)
        return (
            chances
            if classes.shape[1] == len(shares)
            else spreading.class_scores(classes, len(shares), chances)
        )

    def _means(self, rows: np.ndarray | slice) -> np.ndarray:
        domains = self.domains
        return group_means(domains.rows[rows] - self.centre, domains.codes[rows], domains.n_classes)[1]

    def _cosines(self, rows: np.ndarray, means: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's cosines to the means, and their classes. Among many classes, only the nearest."""
        root = scipy.linalg.cholesky(with_ridge(within), lower=True, check_finite=False)
        whitening = scipy.linalg.solve_triangular(root, np.eye(len(root)), lower=True, check_finite=False).T
        means = means @ whitening
        height = np.linalg.norm(means, axis=1).max()

        def directions(white: np.ndarray) -> np.ndarray:
            return unit_rows(white if self.unit_length else np.c_[white, np.full(len(white), height)])

        rows = map_rows(lambda part: directions((part - self.centre) @ whitening), rows, self.n_threads)
        means = directions(means)
        if len(means) <= spreading.MOST_DENSE_CLASSES:
            return rows @ means.T, np.broadcast_to(np.arange(len(means)), (len(rows), len(means)))
        present = np.flatnonzero(self.domains.shares)
        k = min(tuning.NEIGHBORS, len(present))
        squared, nearest = nearest_neighbors(
            rows, means[present], k, n_threads=self.n_threads, dtype=np.float32
        )
        return 1 - squared / 2, present[nearest]


def _log(shares: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(shares, 1e-100))
