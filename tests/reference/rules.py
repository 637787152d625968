"""The classifier's rules, from whole tables of distances."""

import numpy as np
from scipy.spatial.distance import cdist


def kernel(first, second, falloff):
    return 1 / (1 + falloff * cdist(first, second, "sqeuclidean"))


def minima_and_sums(queries, references, codes, n_classes, coefficients, falloff):
    squared = cdist(references, queries, "sqeuclidean")
    minima = [squared[codes == code].min(axis=0, initial=np.inf) for code in range(n_classes)]
    return np.array(minima), coefficients.T @ kernel(references, queries, falloff)


def ridge_coefficients(points, codes, weights, landmarks, ridge, falloff):
    """Minimise Σ weight · ‖f(x) − target‖² + ridge · ‖f‖², as one least-squares problem."""
    targets = np.eye(codes.max() + 1)[codes]
    targets -= np.average(targets, axis=0, weights=weights)
    basis, roots = points[landmarks], np.sqrt(weights)[:, None]
    penalty = np.sqrt(ridge) * np.linalg.cholesky(kernel(basis, basis, falloff)).T
    design = np.vstack([roots * kernel(points, basis, falloff), penalty])
    return np.linalg.lstsq(design, np.pad(roots * targets, ((0, len(basis)), (0, 0))))[0]
