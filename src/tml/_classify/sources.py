"""Whether a source's classes mean what the target's do, so that its rows can be references."""

import numpy as np
from scipy.special import logsumexp

from tml._classify import tuning
from tml._classify.regression import covariance, regress_exactly
from tml._classify.views import MOST_KERNEL_CLASSES, View, changed, examples_of, sample_references
from tml._numerics.labels.validation import ROWS_FOR_PAIRS, places_in_class

_MOST_TESTED_ROWS = 512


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
