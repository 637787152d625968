"""Judging maps by how early they put matches that they did not learn from."""

from dataclasses import dataclass

import numpy as np

from tml._numerics.linalg.statistics import unit_rows
from tml._ranking import tuning
from tml._ranking.matches import Matches

FEWEST_JUDGES, MOST_JUDGES = 12, 512
_CHANCE = 3.0  # Standard errors: useless matches gain as much about once in a thousand trials.
_MOST_RIVALS = 1024
_LARGEST_GROUP = 0.25


@dataclass(frozen=True)
class Panel:
    """Held-out matches among `rows`. `sides` lists the rows that are rivals of each end of a match."""

    rows: np.ndarray
    groups: np.ndarray
    matches: np.ndarray
    sides: list[np.ndarray]

    def scores(self, mapped: np.ndarray) -> np.ndarray:
        """Minus the log of each match's rank among the mapped rows, averaged over both directions.

        Unlike the loss, a rank gains nothing where cosines only spread out, and a wrong match cannot
        dominate it. It is softened, so that a match that is first either way still has a say.
        """
        mapped, total = unit_rows(mapped), np.zeros(len(self.matches))
        for (queries, wanted), rivals in zip((self.matches.T[::-1], self.matches.T), self.sides, strict=True):
            cosines = mapped[queries] @ mapped[rivals].T
            width = 2 * tuning.SOFTNESS * float(cosines.std()) + 1e-6
            cosines -= np.einsum("ij,ij->i", mapped[queries], mapped[wanted])[:, None]
            ahead = (1 + np.tanh(cosines / width)) * (self.groups[queries, None] != self.groups[rivals])
            total -= np.log1p(ahead.sum(axis=1) / 2)
        return total / 2


def make_panel(known: Matches, groups: np.ndarray, held_out: np.ndarray) -> Panel:
    """Queries compete with queries and results with results, as they would in a search."""
    generator = np.random.default_rng(0)
    # The few rivals of a large group would be easy to push away, at the cost of all order within it.
    is_large = np.bincount(groups)[groups] > _LARGEST_GROUP * len(groups)
    groups = np.where(is_large, len(groups) + np.arange(len(groups)), groups)
    pairs = np.concatenate([known.matches, known.non_matches])
    sides = [generator.permutation(np.unique(side))[:_MOST_RIVALS] for side in pairs.T]
    hard = known.non_matches[np.isin(known.non_matches[:, 0], held_out), 1]
    sides[1] = np.union1d(sides[1], generator.permutation(hard)[:_MOST_RIVALS])
    rows = np.unique(np.concatenate([held_out.ravel(), *sides]))
    return Panel(
        known.rows[rows], groups[rows], rows.searchsorted(held_out), [rows.searchsorted(s) for s in sides]
    )


def clear_winner(gains: np.ndarray) -> int | None:
    """The row of `gains` (maps x matches) with the best mean, unless chance could explain it."""
    n_judges = gains.shape[1]
    if n_judges < FEWEST_JUDGES:
        return None
    means, errors = gains.mean(axis=1), gains.std(axis=1, ddof=1) / np.sqrt(n_judges)
    clear = means > _CHANCE * errors + 1e-4
    # Once one map has shown that there is something to learn, the best mean is the best guess.
    return int(means.argmax()) if clear.any() else None
