"""Joint distribution adaptation (Long et al. 2013). Its first round is TCA (Pan et al. 2011).

    the k leading solutions a of  XᵀHX a = θ (XᵀNX + λ I) a,    N ∝ C e_0 e_0ᵀ + Σ e_c e_cᵀ,   ‖N‖ = 1

H centres. e_0 holds 1/n_s on source rows and −1/n_t on target rows, and e_c likewise within class c, under
the target's pseudo-labels. Xᵀe_c is a difference of two means, so N is never formed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tml._kernels.eigen import eigh
from tml._numerics.neighbors import nearest_neighbors
from tml._numerics.span import leading_eigenvectors, row_span
from tml._numerics.statistics import group_means


@dataclass(frozen=True)
class JDAResult:
    factor: np.ndarray
    labels_changed: np.ndarray


def solve_jda(
    X: np.ndarray,
    codes: np.ndarray,
    is_target: np.ndarray,
    *,
    n_components: int,
    ridge: float,
    linear_kernel: bool,
    n_rounds: int = 1,
    finish: Callable[[np.ndarray], np.ndarray],
    n_threads: int = 1,
    advance: Callable[..., None] = lambda **figures: None,
) -> JDAResult:
    """`finish` is applied to embedded rows before they are labelled. Rounds end once the labels repeat."""
    span = row_span(X)
    features, to_coordinates = span.coordinates, None
    if linear_kernel:  # With X = U s Vᵀ, the columns of X Xᵀ and the features X V s are equivalent.
        values, vectors = eigh(features.T @ features)
        to_coordinates = vectors * np.sqrt(np.maximum(values, 0))
        features = features @ to_coordinates
    centred = features - features.mean(axis=0)
    scatter = centred.T @ centred
    labelled, labels, changed = codes >= 0, codes.copy(), []
    for remaining in reversed(range(n_rounds)):
        gaps = _mean_gaps(centred, labels, is_target)
        directions = _leading_directions(scatter, gaps, ridge, n_components)
        if remaining == 0 or not is_target.any():
            break
        embedded = finish(features @ directions)
        _, nearest = nearest_neighbors(
            embedded[is_target], embedded[labelled], 1, n_threads=n_threads, dtype=np.float32
        )
        guesses = codes[labelled][nearest[:, 0]]
        changed.append(np.count_nonzero(guesses != labels[is_target]))
        advance(changed=changed[-1])
        if changed[-1] == 0:
            break
        labels[is_target] = guesses
    factor = span.lift(directions if to_coordinates is None else to_coordinates @ directions)
    return JDAResult(factor, np.array(changed, dtype=np.int64))


def _mean_gaps(X: np.ndarray, labels: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """Rows G with GᵀG = XᵀNX. A class that either domain lacks is skipped."""
    if not is_target.any():
        return np.zeros((1, X.shape[1]))
    n_classes = labels.max() + 1
    sizes, means = group_means(X, is_target.astype(np.intp), 2)
    class_sizes, centres = group_means(X, np.where(labels >= 0, 2 * labels + is_target, -1), 2 * n_classes)
    shared = class_sizes.reshape(-1, 2).all(axis=1)
    gaps = np.vstack([np.sqrt(n_classes) * (means[0] - means[1]), (centres[::2] - centres[1::2])[shared]])
    # ‖N‖ is the norm of the e's Gram matrix: e_0·e_0 = e_0·e_c = 1/n_s + 1/n_t, and the e_c are orthogonal.
    overall, within = (1 / sizes).sum(), (1 / class_sizes.reshape(-1, 2)[shared]).sum(axis=1)
    return gaps / (overall**2 * n_classes * (n_classes + 2 * len(within)) + within @ within) ** 0.25


def _leading_directions(scatter: np.ndarray, gaps: np.ndarray, ridge: float, k: int) -> np.ndarray:
    """Generalised eigenvectors of unit length. W = I − Q diag(shrink) Qᵀ whitens GᵀG + λI, up to a factor."""
    axes, sizes, _ = np.linalg.svd(gaps.T, full_matrices=False)
    shrunk = axes * (1 - np.sqrt(ridge / (ridge + sizes**2)))
    half = scatter - shrunk @ (axes.T @ scatter)
    vectors = leading_eigenvectors(half - (half @ axes) @ shrunk.T, k)
    directions = vectors - shrunk @ (axes.T @ vectors)
    return directions / np.linalg.norm(directions, axis=0)
