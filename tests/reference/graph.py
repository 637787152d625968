"""The neighbour graph, its Laplacian and label spreading, as dense arrays."""

import numpy as np
from scipy.spatial.distance import cdist


def dense_graph(X, n_neighbors):
    distances = cdist(X, X)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : min(n_neighbors, len(X) - 1)]
    radii = distances[np.arange(len(X)), nearest[:, -1]]
    W = np.zeros_like(distances)
    for i, listed in enumerate(nearest):
        for j in listed:
            W[i, j] = W[j, i] = np.exp(-(distances[i, j] ** 2) / (radii[i] * radii[j]))
    return W


def pairwise_scatter(X, W):
    differences = X[:, None] - X[None]
    return np.einsum("ij,ija,ijb->ab", W, differences, differences) / 2


def spreading_limit(W, seeds, trust):
    walk = trust[:, None] * W / W.sum(axis=1, keepdims=True)
    scores = np.linalg.solve(np.eye(len(W)) - walk, (1 - trust)[:, None] * seeds)
    return scores / scores.sum(axis=1, keepdims=True)
