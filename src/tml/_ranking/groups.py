"""Groups of rows that are not each other's non-matches."""

import numpy as np

from tml._kernels.groups import chain_groups
from tml._ranking import tuning

_ROUNDS = 24
_SMALLEST_OVERGROWN = 64


def credible_groups(matches: np.ndarray, n_rows: int) -> np.ndarray:
    """The groups that chains of matches join, with an overgrown one cut into its densely matched parts.

    A few wrong matches among many join all rows, which would leave nothing to tell apart.
    """
    groups = chain_groups(matches, n_rows)
    sizes = np.bincount(groups)
    if sizes.max(initial=0) <= max(tuning.OVERGROWN * n_rows, _SMALLEST_OVERGROWN):
        return groups
    inside = groups == sizes.argmax()
    return np.where(inside, _communities(matches[inside[matches[:, 0]]], n_rows), groups)


def _communities(matches: np.ndarray, n_rows: int) -> np.ndarray:
    """Label propagation (Raghavan, Albert and Kumara 2007). Each community is named by one of its rows."""
    generator, labels = np.random.default_rng(0), np.arange(n_rows)
    rows, partners = np.concatenate([matches, matches[:, ::-1]]).T
    for _ in range(_ROUNDS):
        # Were all to move at once, queries and their matches would only swap labels.
        moves = (generator.random(n_rows) < 0.5)[rows]
        keys, votes = np.unique(rows[moves] * n_rows + labels[partners[moves]], return_counts=True)
        voters, offered = np.divmod(keys, n_rows)
        noisy, most = votes + generator.random(len(votes)), np.zeros(n_rows)
        np.maximum.at(most, voters, noisy)
        wins = noisy == most[voters]
        labels[voters[wins]] = offered[wins]
    return labels
