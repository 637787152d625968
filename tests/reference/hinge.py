"""The pair loss from the explicit difference of every pair."""

import numpy as np


def hinge_sums(X, codes, metric, margin, smoothing, similar_weight, dissimilar_weight, pairs=None):
    """Returns ([loss, smoothed, dual, curved weight], gradient)."""
    first, second = np.triu_indices(len(X), 1) if pairs is None else pairs.T
    differences = X[first] - X[second]
    signs = np.where(codes[first] == codes[second], 1.0, -1.0)
    weights = np.where(signs > 0, similar_weight, dissimilar_weight)
    violations = margin - signs * (1 - ((differences @ metric) * differences).sum(axis=1))
    hinge = np.maximum(violations, 0)
    if smoothing:
        slopes = np.clip(violations / smoothing, 0, 1)
        huber = np.where(hinge < smoothing, hinge**2 / (2 * smoothing), hinge - smoothing / 2)
    else:
        slopes, huber = (violations > 0).astype(float), hinge
    terms = [hinge, huber, slopes * (margin - signs), (slopes > 0) & (slopes < 1)]
    return [weights @ term for term in terms], (differences.T * (weights * signs * slopes)) @ differences
