"""Source rows as references: how they are moved onto the target, and whether they are trusted."""

import numpy as np
from scipy.special import logsumexp

from tml._classify import tuning
from tml._classify.regression import covariance, regress_exactly
from tml._classify.views import MOST_KERNEL_CLASSES, View, changed, examples_of, sample_references
from tml._numerics.labels.validation import ROWS_FOR_PAIRS, places_in_class
from tml._numerics.linalg.statistics import group_means

_MOST_TESTED_ROWS = 512


def move_sources(points: np.ndarray, codes: np.ndarray, domains: np.ndarray, n_classes: int) -> None:
    """Close the gap between each source's mean and the target's, in place, as far as it is a drift."""
    target = points[domains < 0]
    for source in np.unique(domains[domains >= 0]):
        rows = domains == source
        counts, means = group_means(points, np.where(rows, codes, -1), n_classes)
        if not counts.all() or n_classes > MOST_KERNEL_CLASSES:  # Its mean is then not comparable.
            continue
        mean = counts @ means / counts.sum()
        gap, offsets = target.mean(axis=0) - mean, means - mean
        noise = tuning.SHIFT_EVIDENCE * points[rows].var(axis=0).sum() * (1 / len(target) + 1 / counts.sum())
        if gap @ gap > noise:
            # Other class shares would move the mean along the offsets, so that part is left.
            damping = n_classes * (gap @ gap) / tuning.SHIFT_FROM_SHARES
            gap -= np.linalg.solve(offsets @ offsets.T + damping * np.eye(n_classes), offsets @ gap) @ offsets
            points[rows] += (1 - noise / max(gap @ gap, noise, 1e-300)) * gap  # James and Stein's shrinkage.


def is_related(view: View, in_source: np.ndarray, labelled: np.ndarray) -> bool:
    """Whether a rule of that source's rows alone gets the `labelled` target rows more right than chance."""
    if len(labelled) == 0 or view["memberships"].shape[1] > MOST_KERNEL_CLASSES:
        return True
    rows = sample_references(changed(view, weights=view["weights"] * in_source), _MOST_TESTED_ROWS)
    source, kernel = examples_of(view, rows), view["kernel"]
    coefficients, _ = regress_exactly(source, source.shares, kernel, kernel["ridges"][0], rows[:0])
    labelled = labelled[places_in_class(view["codes"][labelled]) < ROWS_FOR_PAIRS]
    scores, codes = (
        covariance(examples_of(view, labelled), source, kernel) @ coefficients,
        view["codes"][labelled],
    )
    if np.ptp(codes):  # A shift may favour some classes throughout, which the target's labels can mend.
        scores -= scores.mean(axis=0)
    if scores.std() < 1e-9:  # A source of one class has no rule to test.
        return True
    lifts = scores[np.arange(len(codes)), codes] / scores.std()
    expected = np.array(tuning.SOURCE_LIFTS)
    log_ratios = expected * lifts.sum() - len(lifts) * expected**2 / 2
    return bool(tuning.TRUST_LOG_ODDS + logsumexp(log_ratios, b=1 / len(expected)) > 0)
