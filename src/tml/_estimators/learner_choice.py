"""The learners that suit what the data holds, and the choice among their fits."""

from typing import Any

import numpy as np

from tml._decisions import tuning
from tml._estimators.classifier_fit import Fitted
from tml._estimators.rdml import RDML
from tml._estimators.rtml import RTML
from tml._estimators.stml import STML
from tml._estimators.tml import TML
from tml._inputs.supervision import Supervision
from tml._numerics.sampling import why_no_pairs
from tml._numerics.strangers import LEAST_CONFIDENCE
from tml._numerics.user_warnings import warn


def suitable_learners(labels: Supervision, **options: Any) -> tuple[list[Any], str]:
    """The learners to try, the likeliest first, and the reason in words. Each is given `options`."""
    codes, in_target = labels.codes, labels.in_target
    own, others = codes[in_target & (codes >= 0)], codes[~in_target & (codes >= 0)]
    has_pool = (codes[in_target] < 0).any()
    if why_no_pairs(own) and why_no_pairs(others):
        return [None], "No class has two labelled rows, so there is no metric to learn."
    if len(own) == 0:
        return [RTML(**options)], "The sources have labels, and the target has none."
    if len(others) == 0:
        if has_pool and labels.in_target.all():
            return [STML(**options)], "There are labelled and unlabelled rows, and no source."
        return [RDML(**options)], "There are labelled rows, and no source."
    learners = [STML(**options) if has_pool else TML(**options)]
    reason = f"The target has labelled{' and unlabelled' * bool(has_pool)} rows, and there are sources"
    if np.isin(own, others).all():
        learners += [RTML(use_target_labels=True, **options)] * bool(has_pool)
        learners += [RDML(**options)] * (why_no_pairs(own) is None)
    if len(learners) > 1:
        reason += " with all of its classes. Held-out labels chose among the learners that suit that"
    return learners, f"{reason}."


def best_fit(fits: list[Fitted]) -> Fitted:
    """The one with the lowest held-out loss. Where source rows answer, a metric of all rows has the odds."""

    def cost(fit: Fitted) -> float:
        report = fit.reports[0]
        is_pooled = isinstance(fit.learner, RDML) and "source rows" in report["answering"]
        return report.get("log_loss", np.inf) - is_pooled * tuning.BENEFIT_OF_DOUBT / report.get(
            "n_held_out", 1
        )

    return min(fits, key=cost)


def warn_if_minus_one_is_a_class(learner: Any) -> None:
    """A scale from -1 upward looks like classes and a pool, until the pool proves like none of them."""
    if not (isinstance(learner, STML) and (labels := learner._supervision).n_minus_ones):
        return
    if np.mean(learner.confidence_[labels.codes < 0] < LEAST_CONFIDENCE) > 1 / 2:
        warn(
            f"{labels.n_minus_ones} rows labelled -1 are taken as unlabelled, but most are like no class. "
            "Pass unlabeled=None if -1 is a class, or unlabeled=-1 to silence this warning.",
        )
