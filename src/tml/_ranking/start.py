"""Where learning starts: cosine, or its mixture with the sources."""

import numpy as np
from scipy.special import softmax

from tml._core.maps import LinearMap
from tml._ranking import maps, tuning
from tml._ranking.holdout import MOST_JUDGES, make_panel
from tml._ranking.maps import StoredMap
from tml._ranking.matches import Matches

_NEGLIGIBLE_WEIGHT = 0.01


def weigh_sources(
    sources: list[StoredMap], known: Matches, groups: np.ndarray
) -> tuple[LinearMap, np.ndarray]:
    """The start, and each source's share in it. No source has seen the matches, so all of them can judge.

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
    panel = make_panel(known, groups, np.random.default_rng(0).permutation(known.matches)[:MOST_JUDGES])
    mapped = [metric(panel.rows.astype(np.float64)) for metric in metrics]
    sizes = [_spread(rows) for rows in mapped]
    mapped = [(rows / np.sqrt(size)).astype(np.float32) for rows, size in zip(mapped, sizes, strict=True)]

    def evidence(weights: np.ndarray) -> float:
        parts = [
            float(np.sqrt(weight)) * rows for weight, rows in zip(weights, mapped, strict=True) if weight
        ]
        return tuning.SOURCE_EVIDENCE * float(panel.scores(np.hstack(parts)).sum())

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
