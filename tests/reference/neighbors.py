"""Nearest neighbours by sorting the whole matrix of distances."""

import numpy as np


def nearest(queries, references, k, allowed=True):
    queries, references = np.asarray(queries, float), np.asarray(references, float)
    squared = np.array([((references - query) ** 2).sum(axis=1) for query in queries])
    squared = np.hstack([np.where(allowed, squared, np.inf), np.full((len(queries), k), np.inf)])
    indices = np.argsort(squared, axis=1, kind="stable")[:, :k]
    distances = np.take_along_axis(squared, indices, axis=1)
    return distances, np.where(np.isinf(distances), -1, indices)


def nearest_by_class(X, codes, k):
    same = codes[:, None] == codes
    return *nearest(X, X, k, same & ~np.eye(len(X), dtype=bool)), *nearest(X, X, k, ~same)
