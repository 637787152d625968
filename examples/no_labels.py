"""Carry a digit classifier over to a worse scanner, from which there is no label at all.

The digits are scikit-learn's. Half of them are smeared sideways and faded, and serve as the target.
"""

import numpy as np
from scipy.ndimage import convolve1d
from sklearn.datasets import load_digits

import tml

digits = load_digits()
images, truth = digits.images.copy(), digits.target
in_target = np.arange(len(truth)) % 2 == 1
images[in_target] = convolve1d(images[in_target], [0.0, 0.3, 0.4], axis=2) + 2

X = images.reshape(len(images), 64)
y = np.where(in_target, -1, truth)
sample_domain = np.where(in_target, -1, 0)

# Without target labels, this is all that can be known. The reverse score can misrank methods.
print(tml.compare(X, y, sample_domain, n_splits=3))

print("\nAccuracy against the labels that were held back")
for name, learner in {"Euclidean": None, "Source only": tml.RDML(), "RTML": tml.RTML()}.items():
    model = tml.MetricKNN(learner).fit(X, y, sample_domain)
    print(f"  {name:12} {model.score(X[in_target], truth[in_target]):.1%}")
