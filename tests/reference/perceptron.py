"""Table I of Zhang and Yeung, line by line."""

import numpy as np


def project(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 0)) @ vectors.T


def table_one(start, X, pairs, signs, learning_rate, margin=0.0):
    metric = project(start)
    for (j, k), y in zip(pairs, signs, strict=True):
        v = X[j] - X[k]
        if y * (1 - v @ metric @ v) > margin:
            continue
        if y == -1:
            metric = metric + learning_rate * np.outer(v, v)
        else:
            metric = project(metric - learning_rate * np.outer(v, v))
    return metric
