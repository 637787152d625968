"""The pair learners' problems, written out for cvxpy, with Ω as a semidefinite variable."""

from itertools import combinations

import numpy as np


def weighted_pairs(X, y, pairs="all", n_neighbors=10):
    """Each pair's difference, sign and weight."""
    if pairs == "neighbors":
        distances = ((X[:, None] - X[None]) ** 2).sum(axis=2)
        listed = [
            (i, j)
            for i in range(len(X))
            for similar in (True, False)
            for j in [j for j in np.argsort(distances[i]) if j != i and (y[j] == y[i]) == similar][
                :n_neighbors
            ]
        ]
    else:
        listed = list(combinations(range(len(X)), 2))
    first, second = np.array(listed).T
    signs = np.where(y[first] == y[second], 1.0, -1.0)
    if pairs == "all":
        weights = np.full(len(signs), 1 / len(signs))
    else:
        weights = np.where(signs > 0, 0.5 / (signs > 0).sum(), 0.5 / (signs < 0).sum())
    return X[first] - X[second], signs, weights


def hinge_loss(X, y, metric, margin, pairs="all"):
    differences, signs, weights = weighted_pairs(X, y, pairs)
    distances = np.einsum("pi,ij,pj->p", differences, metric, differences)
    return weights @ np.maximum(0, margin - signs * (1 - distances))


def _loss(cp, X, y, metric, margin, pairs):
    differences, signs, weights = weighted_pairs(X, y, pairs)
    outer = np.einsum("pi,pj->pij", differences, differences).reshape(len(signs), -1)
    return weights @ cp.pos(margin - cp.multiply(signs, 1 - outer @ cp.vec(metric, order="C")))


def _structured_covariance(cp, n_sources):
    cross, own = cp.Variable((n_sources, 1)), cp.Variable((1, 1))
    return cp.bmat([[(1 - own[0, 0]) / n_sources * np.eye(n_sources), cross], [cross.T, own]])


def _trace_term(cp, columns, covariance):
    """tr(Σ̃ Ω⁻¹ Σ̃ᵀ) as a sum over the rows of Σ̃, which keeps the cones small."""
    return sum(cp.matrix_frac(columns[row], covariance) for row in range(columns.shape[0]))


def _triangle(cp, metric):
    """The upper triangle as a vector of the same norm as the matrix."""
    rows, columns = np.triu_indices(metric.shape[0])
    return cp.multiply(np.where(rows == columns, 1.0, 2**0.5), metric[rows, columns])


def target_problem(X, y, *, ridge, margin, pairs="all", sources=(), transfer_weight=0.0, linear=None):
    """RDML, TML or STML. Returns the cvxpy problem and its metric variable."""
    import cvxpy as cp

    metric = cp.Variable((X.shape[1],) * 2, PSD=True)
    objective = _loss(cp, X, y, metric, margin, pairs) + ridge / 2 * cp.sum_squares(metric)
    if linear is not None:
        objective += cp.trace(linear @ metric)
    if len(sources):
        columns = cp.vstack([_triangle(cp, matrix) for matrix in [*sources, metric]]).T
        objective += transfer_weight / 2 * _trace_term(cp, columns, _structured_covariance(cp, len(sources)))
    return cp.Problem(cp.Minimize(objective)), metric


def multitask_problem(tasks, *, ridge, transfer_weight, margin, pairs="all"):
    import cvxpy as cp

    metrics = [cp.Variable((tasks[0][0].shape[1],) * 2, PSD=True) for _ in tasks]
    covariance = cp.Variable((len(tasks),) * 2, PSD=True)
    objective = sum(
        _loss(cp, X, y, metric, margin, pairs) + ridge / 2 * cp.sum_squares(metric)
        for (X, y), metric in zip(tasks, metrics, strict=True)
    )
    columns = cp.vstack([_triangle(cp, metric) for metric in metrics]).T
    objective += transfer_weight / 2 * _trace_term(cp, columns, covariance)
    return cp.Problem(cp.Minimize(objective), [cp.trace(covariance) == 1]), metrics


def least_trace(sources, target):
    """min over TML's Ω of tr(Σ̃ Ω⁻¹ Σ̃ᵀ), for flattened metrics."""
    import cvxpy as cp

    root = np.linalg.qr(np.vstack([sources, target]).T, mode="r")
    problem = cp.Problem(cp.Minimize(_trace_term(cp, root, _structured_covariance(cp, len(sources)))))
    return problem.solve(solver="CLARABEL")


def largest_multiple(gram):
    """max t such that Ω ⪰ t Ψ over TML's Ω: the semidefinite form of the paper's SOCP."""
    import cvxpy as cp

    t, covariance = cp.Variable(), _structured_covariance(cp, len(gram) - 1)
    return cp.Problem(cp.Maximize(t), [covariance - t * gram >> 0]).solve(solver="CLARABEL")
