"""Zhang and Yeung's comparison: their two baselines, on the splits of bench.protocol_a."""

import numpy as np

from bench import few_labels, protocol_a
from tml.baselines import ITML, LDML

OURS = "TML"
METHODS = ("ITML", "L-DML", OURS)


def few_target_labels(suite, share, method, split, quick):
    """Means over the suite's tasks, by column. TML brings the other columns of its protocol with it."""
    if method == OURS and not quick:
        return protocol_a.one_split("supervised", suite, float(share), split, fresh=True)
    scores = []
    for target in range(1 if quick else len(few_labels.tasks_of(suite))):
        if method == OURS:
            return few_labels.supervised(suite, target, float(share), split)
        learner = ITML() if method == "ITML" else LDML(source_metrics=few_labels.sources_for(suite, target))
        scores.append(few_labels.accuracy(learner, *few_labels.draw(suite, target, float(share), split)[:3]))
    return {method: np.mean(scores)}
