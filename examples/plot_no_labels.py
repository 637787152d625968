"""
A target with no labels
=======================

Carry a digit classifier over to a worse scanner, from which there is no label at all. The digits are
scikit-learn's. Half of them are smeared sideways and faded, and serve as the target.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import convolve1d
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import tml

digits = load_digits()
images, truth = digits.images.copy(), digits.target
in_target = np.arange(len(truth)) % 2 == 1
images[in_target] = convolve1d(images[in_target], [0.0, 0.3, 0.4], axis=2) + 2

X = images.reshape(len(images), 64)
y = np.where(in_target, -1, truth)
sample_domain = np.where(in_target, -1, 0)

# %%
# Without target labels, this is all that can be known. The reverse score can misrank methods.

print(tml.compare(X, y, sample_domain, n_splits=3))

# %%
# Here the true labels were only held back, so the accuracy can be measured.

logistic = LogisticRegression(max_iter=1000).fit(X[~in_target], y[~in_target])
adapted = tml.MetricClassifier().fit(X, y, sample_domain=sample_domain)
for name, model in {"Logistic regression": logistic, "MetricClassifier": adapted}.items():
    print(f"  {name:20} {model.score(X[in_target], truth[in_target]):.1%}")

# %%
# The learned metric lays each class of the target over the same class of the source.

tml.plot.embedding(adapted, X, truth, sample_domain, projection="tsne", max_samples=700)
plt.show()
