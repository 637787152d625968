"""Maps compared by how early they put matches that they did not learn from, and the choice of a start."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from tml._core.maps import LinearMap
from tml._numerics.linalg.statistics import unit_rows
from tml._ranking import maps, tuning
from tml._ranking.maps import StoredMap
from tml._ranking.matches import Matches

FEWEST_HELD_OUT, MOST_HELD_OUT = 12, 512
_MOST_NEGATIVES = 1024
_NEGLIGIBLE_WEIGHT = 0.01


@dataclass(frozen=True)
class ValidationSet:
    """Held-out matches among `rows`. `sides` lists the rows that are negatives of each end of a match."""

    rows: np.ndarray
    groups: np.ndarray
    matches: np.ndarray
    sides: list[np.ndarray]

    def scores(self, mapped: np.ndarray) -> np.ndarray:
        """Minus the log of each match's rank among the mapped rows, averaged over both directions.

        Unlike the loss, a rank gains nothing where cosines only spread out, and a wrong match cannot
        dominate it. It is smoothed, so that a match that is first under both maps still counts.
        """
        mapped, total = unit_rows(mapped), np.zeros(len(self.matches))
        for (queries, wanted), negatives in zip(
            (self.matches.T[::-1], self.matches.T), self.sides, strict=True
        ):
            cosines = mapped[queries] @ mapped[negatives].T
            width = 2 * tuning.SOFTNESS * float(cosines.std()) + 1e-6
            cosines -= np.einsum("ij,ij->i", mapped[queries], mapped[wanted])[:, None]
            ahead = (1 + np.tanh(cosines / width)) * (self.groups[queries, None] != self.groups[negatives])
            total -= np.log1p(ahead.sum(axis=1) / 2)
        return total / 2


def validation_set(known: Matches, held_out: np.ndarray) -> ValidationSet:
    """Queries compete with queries and results with results, as they would in a search."""
    generator, groups = np.random.default_rng(0), known.groups
    # The few negatives of a large group would be easy to push away, at the cost of all order within it.
    is_large = np.bincount(groups)[groups] > tuning.LARGEST_GROUP * len(groups)
    groups = np.where(is_large, len(groups) + np.arange(len(groups)), groups)
    pairs = np.concatenate([known.matches, known.non_matches])
    sides = [generator.permutation(np.unique(side))[:_MOST_NEGATIVES] for side in pairs.T]
    hard = known.non_matches[np.isin(known.non_matches[:, 0], held_out), 1]
    sides[1] = np.union1d(sides[1], generator.permutation(hard)[:_MOST_NEGATIVES])
    rows = np.unique(np.concatenate([held_out.ravel(), *sides]))
    return ValidationSet(
        known.rows[rows], groups[rows], rows.searchsorted(held_out), [rows.searchsorted(s) for s in sides]
    )


def significant_best(gains: np.ndarray) -> int | None:
    """The row of `gains` (maps x matches) with the best mean, unless chance could explain it."""
    n_held_out = gains.shape[1]
    if n_held_out < FEWEST_HELD_OUT:
        return None
    means, errors = gains.mean(axis=1), gains.std(axis=1, ddof=1) / np.sqrt(n_held_out)
    clear = means > tuning.CLEAR_GAIN * errors + 1e-4
    # Once one map has shown that there is something to learn, the best mean is the best guess.
    return int(means.argmax()) if clear.any() else None


def weigh_sources(sources: list[StoredMap], known: Matches) -> tuple[LinearMap, np.ndarray]:
    """The start, and each source's share in it. No source has seen the matches, so none need be held out.

    Several mixtures are averaged by their likelihood, which few matches leave near the even one.
    """
    width = known.rows.shape[1]
    if not sources:
        return LinearMap.identity(width), np.empty(0)
    metrics = [LinearMap.identity(width), *map(maps.view, sources)]
    if len(known.matches) == 0:
        sizes = [
            np.linalg.norm(m.inward) ** 2 / width if m.outward is None else m.diagonal**2 for m in metrics
        ]
        weights = _mixture(np.ones(len(sources)), tuning.SOURCE_SHARES[0])
        return maps.root_of_mixture(metrics, weights / sizes), weights[1:]
    validation = validation_set(known, np.random.default_rng(0).permutation(known.matches)[:MOST_HELD_OUT])
    mapped = [metric(validation.rows.astype(np.float64)) for metric in metrics]
    sizes = [_spread(rows) for rows in mapped]
    mapped = [(rows / np.sqrt(size)).astype(np.float32) for rows, size in zip(mapped, sizes, strict=True)]

    def evidence(weights: np.ndarray) -> float:
        parts = [
            float(np.sqrt(weight)) * rows for weight, rows in zip(weights, mapped, strict=True) if weight
        ]
        return tuning.SOURCE_EVIDENCE * float(validation.scores(np.hstack(parts)).sum())

    # Each source alone, then the best two together, the best three, and so on.
    shares = tuning.SOURCE_SHARES
    mixtures = [_mixture(alone, share) for alone in np.eye(len(sources)) for share in shares]
    merits = [evidence(weights) for weights in mixtures]
    places = np.argsort(np.argsort(-np.reshape(merits, (len(sources), -1)).max(axis=1), kind="stable"))
    others = [_mixture(places < count, share) for count in range(2, len(sources) + 1) for share in shares]
    others.append(np.eye(len(metrics))[0])
    weights = softmax(merits + [evidence(weights) for weights in others]) @ np.array(mixtures + others)
    weights[weights < _NEGLIGIBLE_WEIGHT / len(sources)] = 0
    weights /= weights.sum()
    used = np.flatnonzero(weights)
    if not weights[1:].any():
        return metrics[0], weights[1:]
    return maps.root_of_mixture([metrics[i] for i in used], (sizes[0] * weights / sizes)[used]), weights[1:]


def _mixture(chosen: np.ndarray, share: float) -> np.ndarray:
    return np.append(1 - share, share * chosen / chosen.sum())


def _spread(rows: np.ndarray) -> float:
    """Half the mean squared distance, kept above zero for a metric that is blind to these rows."""
    return float(rows.var(axis=0).sum() + 1e-9 * np.square(rows).sum(axis=1).mean()) or 1.0
