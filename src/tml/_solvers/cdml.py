"""Cross-domain metric learning (Wang, Wang, Zhang and Xu 2014), reconstructed from a description.

    M = (B + ρ tr(B) I)⁻¹,    B = X_sᵀ K_s⁻¹ X_s + X_tᵀ K_t⁻¹ X_t + μ n Φ⁰

X is centred and has n rows. K_s = Y Yᵀ + ε I is the kernel of the source's labels, K_t = exp(−t L) the
diffusion kernel of the target's graph with normalised Laplacian L, and Φ⁰ the outer product of the difference
between the domains' means.
"""

import numpy as np
import scipy.sparse as sp

from tml._kernels.eigen import eigh
from tml._numerics.span import row_span
from tml._numerics.statistics import group_means


def solve_cdml(
    X: np.ndarray,
    codes: np.ndarray,
    is_target: np.ndarray,
    graph: sp.csr_array | None,
    *,
    label_ridge: float,
    diffusion_time: float,
    discrepancy_weight: float,
    ridge: float,
) -> np.ndarray:
    """A factor of M. `graph` joins the target's rows; None stands for no edges."""
    span = row_span(X - X.mean(axis=0))
    rows, labelled = span.coordinates, codes >= 0
    # By Woodbury's identity, the source's term is its within-class scatter over ε, plus a term in the means.
    sizes, centres = group_means(rows, codes, codes.max() + 1)
    within = rows[labelled] - centres[codes[labelled]]
    matrix = within.T @ within / label_ridge + centres.T * (sizes / (sizes + label_ridge)) @ centres
    if is_target.any():
        target = rows[is_target]
        gap = rows[~is_target].mean(axis=0) - target.mean(axis=0)
        sharpened = target if graph is None else _undiffuse(graph, target, diffusion_time / 2)
        matrix += sharpened.T @ sharpened + discrepancy_weight * len(X) * np.outer(gap, gap)
    values, vectors = eigh(matrix)
    floor = ridge * values.sum() or 1.0
    return span.lift_symmetric(vectors / np.sqrt(np.maximum(values, 0) + floor) @ vectors.T, floor**-0.5)


def _undiffuse(graph: sp.csr_array, X: np.ndarray, time: float) -> np.ndarray:
    """exp(time L) X by its series. scipy's expm_multiply would draw from the caller's global random state."""
    degrees = np.asarray(graph.sum(axis=1)).ravel()
    balance = sp.diags_array(1 / np.sqrt(np.where(degrees > 0, degrees, 1.0)))
    laplacian = sp.csr_array(balance @ (sp.diags_array(degrees) - graph) @ balance)
    total, term, order = X.copy(), X, 0
    while np.abs(term).max() > 1e-12 * np.abs(total).max():
        order += 1
        term = (laplacian * (time / order)) @ term
        total += term
    return total
