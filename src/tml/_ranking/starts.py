"""Where learning starts: the units of the columns, and a mixture of cosine with the sources.

Neither is fitted to the matches, so the matches can judge them with none held out.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from tml._core.maps import LinearMap
from tml._numerics.linalg.statistics import unit_rows
from tml._ranking import maps, tuning
from tml._ranking.holdout import ValidationSet, choose, validation_set
from tml._ranking.maps import SearchMap, StoredMap
from tml._ranking.matches import Matches

_NEGLIGIBLE_WEIGHT = 0.01
_MOST_ROWS = 256  # Of each side, to measure the columns on.
_SMALLEST_UNIT = 1e-6  # Of the usual column's. Some models leave columns that hold only rounding noise.


def choose_start(sources: list[StoredMap], known: Matches) -> tuple[LinearMap, np.ndarray]:
    """The start, and each source's share in it."""
    plain, metrics = LinearMap.identity(known.queries.width), list(map(maps.view, sources))
    if len(known.asked) == 0:
        return even_mixture([plain, *metrics], tuning.SOURCE_SHARES[0])
    plain = choose_units(known)
    if not sources:
        return plain, np.empty(0)
    validation = _any_queries(known)
    n_queries, rows = len(validation.queries), np.vstack([validation.queries, validation.documents])

    def evidence(mapped: np.ndarray) -> float:
        log_ranks = validation.smooth_log_ranks(*np.split(unit_rows(mapped), [n_queries]))
        return -tuning.SOURCE_EVIDENCE * float(log_ranks.sum())

    return likely_mixture([plain, *metrics], rows, evidence, tuning.SOURCE_SHARES)


def is_mostly_learned(source_weights: np.ndarray) -> bool:
    """Whether the matches favour the sources more than they would have by chance."""
    return bool(source_weights.sum() > np.mean(tuning.SOURCE_SHARES))


def choose_units(known: Matches) -> LinearMap:
    """Cosine all but ignores the columns beside a far larger one, and no descent goes far enough to undo it.

    So columns of unusual size are brought to the usual one, if the matches then rank better.
    """
    width = known.queries.width
    sizes = _column_sizes(np.vstack([known.queries.sample(_MOST_ROWS), known.documents.sample(_MOST_ROWS)]))
    usual = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
    ratios = np.where(sizes > 0, np.maximum(sizes / usual, _SMALLEST_UNIT), 1.0)
    is_large, is_small = ratios > tuning.UNUSUAL_SIZE, ratios < 1 / tuning.UNUSUAL_SIZE
    options = [LinearMap.identity(width)]
    for changed, due in ((is_large, is_large), (is_large | is_small, is_small)):
        if due.any():
            scales = np.where(changed, 1 / ratios, 1.0) / (usual * width**0.5)
            options.append(LinearMap(options[0].inward, options[0].outward, scales))
    if len(options) == 1:
        return options[0]
    validation = _any_queries(known)
    return options[choose([validation.scores(SearchMap.shared(option)) for option in options])]


def _any_queries(known: Matches) -> ValidationSet:
    return validation_set(known, np.random.default_rng(0).permutation(known.asked))


def _column_sizes(rows: np.ndarray) -> np.ndarray:
    """The median size of each column's values that are not 0."""
    sizes, n_filled = np.sort(np.abs(rows.T), axis=1), np.count_nonzero(rows, axis=0)
    return sizes[np.arange(len(sizes)), -1 - n_filled // 2].astype(np.float64)


def even_mixture(metrics: list[LinearMap], share: float) -> tuple[LinearMap, np.ndarray]:
    """Of the first metric and, with this share in all, the sources that follow it."""
    if len(metrics) == 1:
        return metrics[0], np.empty(0)
    sizes = [
        np.linalg.norm(m.inward) ** 2 / len(m.inward) if m.outward is None else np.mean(m.diagonal**2)
        for m in metrics
    ]
    weights = _mixture(np.ones(len(metrics) - 1), share)
    return maps.root_of_mixture(metrics, weights / sizes), weights[1:]


def likely_mixture(
    metrics: list[LinearMap],
    rows: np.ndarray,
    evidence: Callable[[np.ndarray], float],
    shares: tuple[float, ...],
) -> tuple[LinearMap, np.ndarray]:
    """Several mixtures are averaged by their likelihood, which few matches leave near the even one.

    `evidence` gives the log likelihood of the mapped `rows`.
    """
    n_sources, mapped = len(metrics) - 1, [metric(rows.astype(np.float64)) for metric in metrics]
    sizes = [_spread(images) for images in mapped]
    mapped = [(images / np.sqrt(size)).astype(np.float32) for images, size in zip(mapped, sizes, strict=True)]

    def merit(weights: np.ndarray) -> float:
        parts = zip(weights, mapped, strict=True)
        return evidence(np.hstack([float(np.sqrt(weight)) * images for weight, images in parts if weight]))

    # Each source alone, then the best two together, the best three, and so on.
    mixtures = [_mixture(alone, share) for alone in np.eye(n_sources) for share in shares]
    merits = [merit(weights) for weights in mixtures]
    places = np.argsort(np.argsort(-np.reshape(merits, (n_sources, -1)).max(axis=1), kind="stable"))
    others = [_mixture(places < count, share) for count in range(2, n_sources + 1) for share in shares]
    others.append(np.eye(len(metrics))[0])
    weights = softmax(merits + [merit(weights) for weights in others]) @ np.array(mixtures + others)
    weights[weights < _NEGLIGIBLE_WEIGHT / n_sources] = 0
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
