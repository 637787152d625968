"""The distance threshold that best tells similar from dissimilar pairs, by one of four criteria."""

import numpy as np


def best_threshold(
    distances: np.ndarray, similar: np.ndarray, strategy: str, min_rate: float | None, beta: float
) -> float:
    """Pairs below the result count as similar. It lies halfway between two of the `distances`."""
    require_both_kinds(similar, "A threshold")
    levels, positions = np.unique(distances, return_inverse=True)
    thresholds = np.concatenate([[0.0], (levels[:-1] + levels[1:]) / 2, [2 * levels[-1] or 1.0]])
    accepted, wrongly_accepted = (
        np.concatenate([[0], np.cumsum(np.bincount(positions[kind], minlength=len(levels)))])
        for kind in (similar, ~similar)
    )
    n_similar, n_dissimilar = accepted[-1], wrongly_accepted[-1]
    tpr, tnr = accepted / n_similar, (n_dissimilar - wrongly_accepted) / n_dissimilar
    if strategy == "accuracy":
        ranking = [accepted - wrongly_accepted]
    elif strategy == "f_beta":
        ranking = [accepted / np.maximum(beta**2 * n_similar + accepted + wrongly_accepted, 1)]
    else:
        wanted, bounded = (tpr, tnr) if strategy == "max_tpr" else (tnr, tpr)
        ranking = [bounded, np.where(bounded >= min_rate, wanted, -1)]
    return float(thresholds[np.lexsort(ranking)[-1]])


def require_both_kinds(similar: np.ndarray, what: str) -> None:
    if similar.all() or not similar.any():
        raise ValueError(f"{what} needs both similar and dissimilar pairs, but y has only one class or none.")
