"""Labels for the target rows, given an embedding of both domains."""

import numpy as np

from tml._numerics.blocks import read_rows
from tml._numerics.graph import graph_of_lists
from tml._numerics.neighbors import nearest_neighbors
from tml._numerics.spreading import (
    EDGE_SHARPNESS,
    best_classes,
    class_scores,
    sharpen_and_balance,
    spread_scores,
    unit_sums,
)
from tml._numerics.votes import nearest_codes
from tml._rtml.domains import Domains
from tml._rtml.linear_labeller import LinearLabeller
from tml._rtml.shift import Shift

MOST_NEIGHBORS = 10
_CLASS_TO_NEIGHBORHOOD = 4  # A neighbourhood must be well inside a class of average size.
_CLOSENESS_POWER = 4
_MOST_TRUST = 0.99
_UNSHIFTED_TRUST_CUT = 0.3
_TARGET_PREFERENCE = 3.0
_TRUSTED_VOTE_WEIGHT = 0.3
_MOST_LINEAR_WEIGHT = 0.7
_USUAL_DISAGREEMENT = 0.3
_MOST_AUTO_BALANCE = 1.25
_FULL_BALANCE = 10.0


def nearest_labels(domains: Domains, embedded: np.ndarray, n_threads: int) -> np.ndarray:
    """Each target row's known class, or else that of the nearest known row."""
    unknown = embedded[len(domains.codes) :]
    return np.r_[
        domains.known_target_codes, nearest_codes(unknown, embedded[domains.known], domains.codes, n_threads)
    ]


class SpreadingLabeller:
    """Mixes neighbours' votes with a linear labeller, spreads the scores over the target, and balances them.

    `embedded` is a first embedding, in which the votes are judged on the known rows listed in `held_out`.
    """

    def __init__(
        self,
        domains: Domains,
        shift: Shift,
        embedded: np.ndarray,
        held_out: np.ndarray,
        class_balance: bool | str,
        n_threads: int,
    ) -> None:
        self.domains, self.shift, self.n_threads = domains, shift, n_threads
        self.n_voters = self._neighborhood(len(domains.codes), 2)
        self.n_edges = self._neighborhood(domains.n_target, 3)
        self.linear = LinearLabeller(domains, shift.separation**2 * shift.drift)

        squared, voters = self._search(embedded[held_out], embedded[domains.known], self.n_voters + 1)
        votes = neighbor_votes(squared[:, 1:], domains.codes[voters[:, 1:]], domains.n_classes)
        one_error = 1 / len(domains.codes)
        vote_error = np.mean(votes.argmax(axis=1) != domains.codes[held_out]) + one_error
        merit = float(vote_error / (vote_error + self.linear.error + one_error))
        # Only the votes gain from the rounds' alignment, so they always keep a say.
        self.linear_weight = min(merit, _MOST_LINEAR_WEIGHT)

        # Where votes are far worse than a linear rule, neighbours do not share classes: spread little.
        self.most_trust = _MOST_TRUST * min(1, (1 - merit) / _TRUSTED_VOTE_WEIGHT)
        self.most_trust *= 1 - _UNSHIFTED_TRUST_CUT * (1 - shift.separation)
        self.shares = domains.shares
        self.balance_limit = None if class_balance == "auto" else _FULL_BALANCE * bool(class_balance)
        if class_balance == "auto":
            # The further the target, the less the source says about its shares, so they lean toward even
            # ones.
            self.shares = unit_sums(domains.shares[None] ** (1 - shift.separation / 2))[0]
            # The gap between the means shows the target's own shares, as far as the domains overlap.
            self.shares += (1 - shift.separation**2) * (shift.shares - self.shares)

    def labels(self, embedded: np.ndarray, previous: np.ndarray | None) -> np.ndarray:
        """A class for each target row. `previous` is the last result, if there is one."""
        domains, target = self.domains, embedded[self.domains.target]
        pinned = domains.known_target_codes
        n_pinned = len(pinned)
        to_known, voters = self._search(target[n_pinned:], embedded[domains.known], self.n_voters)
        votes = neighbor_votes(to_known, domains.codes[voters], domains.n_classes)
        linear = self.linear.probabilities(None if previous is None else previous[n_pinned:])
        if self.balance_limit is None:
            # Balancing repairs errors and makes new ones. It has room where the labellers disagree, unless
            # the shares seem to have changed and the domains lie too far apart to tell how.
            disagreement = np.mean(votes.argmax(axis=1) != linear.argmax(axis=1))
            room = min(_MOST_AUTO_BALANCE, disagreement / _USUAL_DISAGREEMENT)
            doubt = (self.shift.explained_by_shares * self.shift.separation) ** 2
            self.balance_limit = float(room * (1 - doubt))

        scores = np.zeros((len(target), domains.n_classes))
        scores[np.arange(n_pinned), pinned] = 1
        scores[n_pinned:] = (1 - self.linear_weight) * votes + self.linear_weight * linear
        if self.n_edges:
            to_target, others = self._search(target, target, self.n_edges, exclude_self=True)
            trust = np.r_[np.zeros(n_pinned), self._trust(to_known, to_target[n_pinned:])]
            scores = spread_scores(graph_of_lists(to_target, others, EDGE_SHARPNESS), scores, trust)
        return np.r_[
            pinned, best_classes(sharpen_and_balance(scores[n_pinned:], self.shares, self.balance_limit))[0]
        ]

    def _trust(self, to_known: np.ndarray, to_target: np.ndarray) -> np.ndarray:
        """How far each row follows its target neighbours: more where they are nearer than any known row."""
        nearest = np.minimum(to_known[:, :1], to_target[:, :1])
        known, target = (_closeness(squared, nearest).sum(axis=1) for squared in (to_known, to_target))
        return self.most_trust * target / (target + known / _TARGET_PREFERENCE)

    def _neighborhood(self, n_rows: int, least: int) -> int:
        usual = n_rows // (_CLASS_TO_NEIGHBORHOOD * self.domains.n_classes)
        return min(max(usual, least), MOST_NEIGHBORS, n_rows - 1)

    def _search(
        self, queries: np.ndarray, references: np.ndarray, k: int, exclude_self: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        return nearest_neighbors(
            queries, references, k, n_threads=self.n_threads, exclude_self=exclude_self, dtype=np.float32
        )


def neighbor_votes(squared: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's share of the votes, given each row's rising squared distances and its voters' classes."""
    return read_rows(unit_sums(class_scores(codes, n_classes, _closeness(squared, squared[:, :1]))))


def _closeness(squared: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """1 for the nearest row. Ratios of distances make it sharp near a close match, and flat far from all."""
    return np.divide(nearest, squared, out=np.ones_like(squared), where=squared > 0) ** _CLOSENESS_POWER
