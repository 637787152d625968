"""
A source of other classes
=========================

Learn to read the digits 5 to 9 from a few labels each, helped by a source that has only 0 to 4. The digits
are scikit-learn's, under smooth random shadows. The source teaches the metric to ignore those.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import tml

X, digits = load_digits(return_X_y=True)
waves = np.cos(np.pi * np.outer(range(3), np.arange(8) + 0.5) / 8)
X = X + np.random.default_rng(0).normal(scale=4, size=(len(X), 9)) @ np.kron(waves, waves)

source = tml.RDML().fit(X[digits < 5], digits[digits < 5])
X_target, y_target = X[digits >= 5], digits[digits >= 5]

# %%
# The source's classes are not the target's, so logistic regression cannot use its rows.

classifiers = {
    "Logistic regression": LogisticRegression(max_iter=1000),
    "MetricClassifier": tml.MetricClassifier(),
    "With the source": tml.MetricClassifier(tml.TML(source_metrics=[source])),
}
draws = tml.evaluation.FewLabelSplit(per_class=3, n_splits=6)
print("Mean accuracy over 6 draws of 15 labels")
for name, classifier in classifiers.items():
    print(f"  {name:20} {tml.evaluation.evaluate(classifier, X_target, y_target, cv=draws).mean:.1%}")

# %%
# The source matters most where labels are fewest.

tml.plot.accuracy_by_labels(classifiers, X_target, y_target, per_class=(2, 4, 8, 16))
plt.show()
