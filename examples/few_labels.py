"""Learn to read the digits 5 to 9 from three labels each, helped by a source that has only 0 to 4.

The digits are scikit-learn's, under smooth random shadows. The source teaches the metric to ignore those.
"""

import numpy as np
from sklearn.datasets import load_digits

import tml

random = np.random.default_rng(0)
X, digits = load_digits(return_X_y=True)
waves = np.cos(np.pi * np.outer(range(3), np.arange(8) + 0.5) / 8)
X = X + random.normal(scale=4, size=(len(X), 9)) @ np.kron(waves, waves)

source = tml.RDML().fit(X[digits < 5], digits[digits < 5])

X_target, truth = X[digits >= 5], digits[digits >= 5]
learners = {
    "Euclidean": None,
    "Target only": tml.RDML(),
    "TML": tml.TML(source_metrics=[source]),
    "STML": tml.STML(source_metrics=[source]),
}

# Each draw keeps three labels of each digit. The other rows reach `fit` unlabelled, and are then scored.
draws = tml.evaluation.FewLabelSplit(per_class=3, transductive=True, n_splits=6)
print("Mean accuracy over 6 draws of 15 labels")
for name, learner in learners.items():
    scores = tml.evaluation.evaluate(tml.MetricKNN(learner), X_target, truth, cv=draws)
    print(f"  {name:12} {scores.mean:.1%}")
