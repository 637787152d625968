"""The papers' own algorithms, line by line, with our readings of what they leave open."""

import numpy as np
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist

from tests.reference.graph import dense_graph
from tests.reference.perceptron import table_one
from tests.reference.rtml import moments, project


def mmd_matrix(y, domain, class_wise):
    """JDA's N, of unit norm."""

    def e(group):
        source, target = group & (domain >= 0), group & (domain < 0)
        return source / source.sum() - target / target.sum()

    overall = e(np.ones(len(y), bool))
    N = len(np.unique(y[domain >= 0])) * np.outer(overall, overall)
    for label in np.unique(y[domain < 0]) if class_wise else []:
        N += np.outer(e(y == label), e(y == label))
    return N / np.linalg.norm(N)


def rtml(X, y, domain, alpha=10, lam=0.1, rank=30, rate=0.3, class_wise=True, size=200):
    """Ding and Fu's Algorithm 1: the metric in the units of X, and all rows' labels."""
    source, target, y = domain >= 0, domain < 0, y.copy()
    length = np.sqrt(X.var(axis=0).sum())
    X = (X - X.mean(axis=0)) / length
    S, U, V = np.divide(moments(X, rate), len(X))
    P = np.linalg.eigh(S)[1][:, ::-1][:, :size]
    X, U, V = X @ P, P.T @ U @ P, P.T @ V @ P
    y[target] = y[source][cdist(X[target], X[source]).argmin(axis=1)]
    M = np.eye(P.shape[1])
    Gamma = M[:, rank:]
    for _ in range(10):
        Phi, tail = X.T @ mmd_matrix(y, domain, class_wise) @ X, Gamma @ Gamma.T
        M = project(M - 0.01 * (Phi + alpha * (M @ V + V @ M - U - U.T) + lam * (tail @ M + M @ tail)))
        values, vectors = (part[..., ::-1] for part in np.linalg.eigh(M))
        Gamma, Z = vectors[:, rank:], X @ vectors[:, :rank] * np.sqrt(values[:rank].clip(0))
        y[target] = y[source][cdist(Z[target], Z[source], "cosine").argmin(axis=1)]
    return P @ project(M, rank) @ P.T / length**2, y


def unit_of(*tables):
    """What to divide by for a mean squared distance of 4."""
    return np.sqrt(np.mean([cdist(X, X, "sqeuclidean").mean() for X in tables]) / 4)


def online(start, X, y, pairs):
    return table_one(start, X, pairs, np.where(y[pairs[:, 0]] == y[pairs[:, 1]], 1, -1), 0.01)


def rdml(X, y, pairs):
    unit = unit_of(X)
    return online(np.zeros((X.shape[1],) * 2), X / unit, y, pairs) / unit**2


def tml(X, y, pairs, sources, n_rounds, pool=None, count=None):
    """Sections 4.2, 4.3 and, with a `pool` of all rows, 5: the metric, Ω, and λ1 to λ3."""
    unit, d, m = unit_of(X), X.shape[1], len(sources) + 1
    X, sources, smoothness = X / unit, np.array(sources) * unit**2, np.zeros((d, d))
    if pool is not None:
        W = dense_graph(pool, 10)
        smoothness = pool.T @ (np.diag(W.sum(axis=1)) - W) @ pool / unit**2
    omega, omega_m, lam1, lam2, lam3 = 1 / m, np.zeros(m - 1), 1, 1, 1
    for _ in range(n_rounds):
        denominator = omega * (1 - omega) - (m - 1) * omega_m @ omega_m
        primed1, primed2 = lam1 + lam2 * (1 - omega) / denominator, lam2 * (m - 1) / denominator
        M = online((primed2 * np.tensordot(omega_m, sources, 1) - lam3 * smoothness) / primed1, X, y, pairs)
        flat = np.reshape([*sources, M], (m, -1))
        Omega = (Psi := flat @ flat.T).copy()
        Omega[:-1, :-1] = np.linalg.eigvalsh(Psi[:-1, :-1])[-1] * np.eye(m - 1)
        Omega /= np.trace(Omega)
        omega, omega_m = Omega[-1, -1], Omega[-1, :-1]
        lam1 = (1 + d**2 / 2) / (1 + np.sum(M**2) / 2)
        lam2 = (1 + (count or d**2) * m / 2) / (1 + np.trace(np.linalg.solve(Omega, Psi)) / 2)
        lam3 = 1 / (1 + np.trace(M @ smoothness))
    return M / unit**2, Omega, (lam1, lam2, lam3)


def multitask(tasks, pairs, n_rounds):
    """The appendix: each task by problem 21 in turn, and then Ω by problem 22."""
    unit, m, d = unit_of(*(X for X, _ in tasks)), len(tasks), tasks[0][0].shape[1]
    metrics, Omega, lam1, lam2 = np.zeros((m, d, d)), np.eye(m) / m, 1, 1
    for _ in range(n_rounds):
        Gamma = np.linalg.inv(Omega)
        for i, (X, y) in enumerate(tasks):
            others = sum(Gamma[i, j] * metrics[j] for j in range(m) if j != i)
            metrics[i] = online(-lam2 * others / (lam1 + lam2 * Gamma[i, i]), X / unit, y, pairs[i])
        Psi = metrics.reshape(m, -1) @ metrics.reshape(m, -1).T
        Omega = sqrtm(Psi) / np.trace(sqrtm(Psi))
        lam1 = (1 + m * d**2 / 2) / (1 + np.sum(metrics**2) / 2)
        lam2 = (1 + m * d**2 / 2) / (1 + np.trace(np.linalg.solve(Omega, Psi)) / 2)
    return metrics / unit**2, Omega
