"""Each baseline as its definition reads, with every n x n matrix formed."""

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
from scipy.spatial.distance import cdist


def itml_sweeps(differences, signs, bounds, gamma, n_sweeps):
    """Algorithm 1 of Davis et al., with the exact projection's factor γ / (γ + 1)."""
    metric, duals = np.eye(differences.shape[1]), np.zeros(len(signs))
    slacks = np.where(signs > 0, *bounds).astype(float)
    for _ in range(n_sweeps):
        for c, (v, sign) in enumerate(zip(differences, signs, strict=True)):
            distance = v @ metric @ v
            alpha = min(duals[c], sign * gamma / (gamma + 1) * (1 / distance - 1 / slacks[c]))
            beta = sign * alpha / (1 - sign * alpha * distance)
            slacks[c] = gamma * slacks[c] / (gamma + sign * alpha * slacks[c])
            duals[c] -= alpha
            metric = metric + beta * np.outer(metric @ v, metric @ v)
    return metric


def itml_optimum(differences, signs, bounds, gamma):
    cp, d = pytest.importorskip("cvxpy"), differences.shape[1]
    metric, ratios = cp.Variable((d, d), PSD=True), cp.Variable(len(signs))
    distances = cp.sum(cp.multiply(differences @ metric, differences), axis=1)
    objective = cp.trace(metric) - cp.log_det(metric) - d + gamma * cp.sum(ratios - cp.log(ratios) - 1)
    within_bounds = cp.multiply(signs, distances / np.where(signs > 0, *bounds) - ratios) <= 0
    return cp.Problem(cp.Minimize(objective), [within_bounds]).solve(cp.CLARABEL), metric.value


def pair_differences(X, y):
    first, second = np.triu_indices(len(X), 1)
    return X[first] - X[second], np.where(y[first] == y[second], 1.0, -1.0)


def ldml(X, y, sources, eta_s, eta_d, gamma, n_rounds):
    """The metric, the weights and the objective of problem (2) in Zhang and Yeung."""
    cp = pytest.importorskip("cvxpy")
    v, signs = pair_differences(X, y)
    cost = eta_s * v[signs > 0].T @ v[signs > 0] - eta_d * v[signs < 0].T @ v[signs < 0]
    inverses, mu = np.linalg.inv(sources), cp.Variable(len(sources), nonneg=True)
    traces = cp.Parameter(len(sources))
    step = cp.Problem(cp.Minimize(traces @ mu + gamma * cp.sum_squares(mu)), [cp.sum(mu) == 1])
    mu.value = np.full(len(sources), 1 / len(sources))
    for _ in range(n_rounds):
        metric = np.linalg.inv(np.tensordot(mu.value, inverses, 1) + cost)
        traces.value = np.trace(inverses @ metric, axis1=1, axis2=2)
        value = step.solve(cp.CLARABEL)
    return metric, mu.value, value - np.linalg.slogdet(metric)[1] + np.trace(cost @ metric)


def unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def jda(X, y, is_target, k, ridge, kernel, n_rounds):
    """The embedded rows."""
    X, n, classes = unit(X), len(X), np.unique(y[~is_target])
    features, labels = X @ X.T if kernel else X, np.where(is_target, -1, y)
    centring = np.eye(n) - 1 / n

    def outer(members):
        source, target = members & ~is_target, members & is_target
        e = source / source.sum() - target / target.sum() if target.any() else np.zeros(n)
        return np.outer(e, e)

    for _ in range(n_rounds):
        N = len(classes) * outer(np.ones(n, bool)) + sum(outer(labels == c) for c in classes)
        right = features.T @ (N / np.linalg.norm(N)) @ features + ridge * np.eye(features.shape[1])
        vectors = scipy.linalg.eigh(features.T @ centring @ features, right)[1][:, -k:]
        Z = unit(features @ unit(vectors.T).T)
        labels[is_target] = y[~is_target][cdist(Z[is_target], Z[~is_target]).argmin(axis=1)]
    return Z


def gfk(X, is_target, k):
    """The projector integrated along the geodesic exp(t log R), where R is the direct rotation."""
    bases = [np.linalg.svd(rows - rows.mean(axis=0))[2][:k] for rows in (X[~is_target], X[is_target])]
    source, target = (basis.T @ basis for basis in bases)
    identity = np.eye(X.shape[1])
    generator = scipy.linalg.logm((identity - 2 * target) @ (identity - 2 * source)).real / 2

    def projector(t):
        rotation = scipy.linalg.expm(t * generator)
        return rotation @ source @ rotation.T

    np.testing.assert_allclose(projector(1), target, atol=1e-8)
    return scipy.integrate.quad_vec(projector, 0, 1)[0]


def cdml(X, y, is_target, graph, epsilon, time, mu, ridge):
    X = X - X.mean(axis=0)
    source, target, labels = X[~is_target], X[is_target], y[~is_target]
    label_kernel = (labels[:, None] == labels) + epsilon * np.eye(len(labels))
    degrees = graph.sum(axis=1)
    diffusion = scipy.linalg.expm(-time * (np.eye(len(target)) - graph / np.sqrt(np.outer(degrees, degrees))))
    gap = source.mean(axis=0) - target.mean(axis=0)
    B = source.T @ np.linalg.inv(label_kernel) @ source + target.T @ np.linalg.inv(diffusion) @ target
    B += mu * len(X) * np.outer(gap, gap)
    return np.linalg.inv(B + ridge * np.trace(B) * np.eye(len(B)))


def msda(X, p, ridge, n_layers):
    """Least squares over every one of the 2^d corrupted copies, each weighted by its probability."""
    (n, d), outputs = X.shape, [X]
    masks = (np.arange(2**d)[:, None] >> np.arange(d)) & 1
    weights = np.sqrt(np.where(masks, 1 - p, p).prod(axis=1) / n)
    for _ in range(n_layers):
        H = outputs[-1]
        inputs = [w * np.column_stack([H * mask, np.ones(n)]) for w, mask in zip(weights, masks, strict=True)]
        inputs = np.vstack([*inputs, np.sqrt(ridge) * np.eye(d, d + 1)])
        W = np.linalg.lstsq(inputs, np.vstack([*(w * H for w in weights), np.zeros((d, d))]))[0]
        outputs.append(np.tanh(H @ W[:-1] + W[-1]))
    return np.hstack(outputs)
