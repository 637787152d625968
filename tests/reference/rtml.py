"""RTML as Ding and Fu print it, with the gradient corrected; and shifted data to try it on."""

import numpy as np
from scipy.linalg import solve_sylvester
from scipy.spatial.distance import cdist


def shifted_blobs(seed=0, n=120, d=12, n_classes=3, shift=1.5, spread=1.0):
    """n source rows, then n target rows that have all moved by one vector of `shift` per feature."""
    rng = np.random.default_rng(seed)
    y, domain = np.arange(2 * n) % n_classes, np.repeat([0, -1], n)
    X = rng.normal(size=(n_classes, d))[y] + spread * rng.normal(size=(2 * n, d))
    X[n:] += shift * rng.normal(size=d)
    return X, y, domain


def moments(X, rates):
    S, p = X.T @ X, np.broadcast_to(rates, X.shape[1])
    q = 1 - p
    return S, S * q, S * np.outer(q, q) + np.diag(p * q * np.diag(S))


def gap_matrix(X, y, domain, class_wise=True):
    groups = [np.ones(len(y), bool)] + [y == label for label in np.unique(y[domain < 0])] * class_wise
    gaps = [X[group & (domain >= 0)].mean(axis=0) - X[group & (domain < 0)].mean(axis=0) for group in groups]
    return sum(np.outer(gap, gap) for gap in gaps)


def within_matrix(X, y):
    residuals = X - np.array([X[y == label].mean(axis=0) for label in y])
    return residuals.T @ residuals / len(X)


def objective(M, Phi, S, U, V, alpha, lam=0.0, rank=0):
    tail = np.linalg.eigvalsh(M)[::-1][rank:]
    return np.trace(Phi @ M) + alpha * np.trace(S - 2 * U @ M + M @ V @ M) + lam * tail @ tail


def project(M, rank=None):
    values, vectors = np.linalg.eigh(M)
    values, vectors = values[::-1][:rank], vectors[:, ::-1][:, :rank]
    return (vectors * np.maximum(values, 0)) @ vectors.T


def closed_form(Phi, U, V, alpha, rank=None):
    return project(solve_sylvester(V, V, U + U.T - Phi / alpha), rank)


def algorithm_1(X, y, domain, alpha, lam, rank, rate, n_rounds):
    """The metric cut to `rank`, and all rows' labels."""
    source, target, y = domain >= 0, domain < 0, y.copy()
    _, U, V = moments(X, rate)
    step = 1 / (2 * alpha * np.linalg.eigvalsh(V)[-1] + 2 * lam)
    y[target] = y[source][cdist(X[target], X[source]).argmin(axis=1)]
    M = closed_form(gap_matrix(X, y, domain, class_wise=False), U, V, alpha, rank)
    for _ in range(n_rounds):
        Gamma = np.linalg.eigh(M)[1][:, : len(M) - rank]
        tail = Gamma @ Gamma.T
        gradient = gap_matrix(X, y, domain) + alpha * (M @ V + V @ M - U - U.T) + lam * (tail @ M + M @ tail)
        M = project(M - step * gradient)
        y[target] = y[source][cdist(X[target], X[source], "mahalanobis", VI=project(M, rank)).argmin(axis=1)]
    return project(M, rank), y
