"""Zhang and Yeung's comparison: their two baselines, on the splits of bench.accuracy.few_labels."""

import numpy as np

from bench.accuracy import few_label_trials, few_labels
from tml.baselines import ITML, LDML

OURS = "TML"
METHODS = ("ITML", "L-DML", OURS)


def few_target_labels(suite, share, method, split, quick):
    """Means over the suite's tasks, by column. TML brings the other columns of its protocol with it."""
    if method == OURS and not quick:
        return few_labels.one_split("supervised", suite, float(share), split, fresh=True)
    scores = []
    for target in range(1 if quick else len(few_label_trials.tasks_of(suite))):
        if method == OURS:
            return few_label_trials.supervised(suite, target, float(share), split)
        learner = (
            ITML() if method == "ITML" else LDML(source_metrics=few_label_trials.sources_for(suite, target))
        )
        scores.append(
            few_label_trials.accuracy(learner, *few_label_trials.draw(suite, target, float(share), split)[:3])
        )
    return {method: np.mean(scores)}
