"""The classifier's rules and the choice of rows to label, from whole tables of distances."""

import numpy as np
from scipy.spatial.distance import cdist


def kernel(first, second, falloff):
    return 1 / (1 + falloff * cdist(first, second, "sqeuclidean"))


def minima_and_sums(queries, references, codes, n_classes, coefficients, falloff):
    squared = cdist(references, queries, "sqeuclidean")
    minima = [squared[codes == code].min(axis=0, initial=np.inf) for code in range(n_classes)]
    return np.array(minima), coefficients.T @ kernel(references, queries, falloff)


def covariance(first, second, constants):
    same = first.in_source[:, None] == second.in_source
    return kernel(first.points, second.points, constants["falloff"]) * np.where(
        same, 1, constants["correlation"]
    )


def ridge_coefficients(examples, baseline, constants, ridge, basis):
    """Minimise Σ weight · ‖f(x) − target‖² + ridge · ‖f‖², as one least-squares problem."""
    roots, targets = np.sqrt(examples.weights)[:, None], examples.memberships.toarray() - baseline
    penalty = np.sqrt(ridge) * np.linalg.cholesky(covariance(basis, basis, constants)).T
    design = np.vstack([roots * covariance(examples, basis, constants), penalty])
    return np.linalg.lstsq(design, np.pad(roots * targets, ((0, len(penalty)), (0, 0))))[0]


def coverage_gains(candidates, rows, covered, sharpness):
    return (np.exp(-sharpness * cdist(candidates, rows, "sqeuclidean")) - covered).clip(0).sum(axis=1)
