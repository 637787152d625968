"""ITML's problem, where the prior is the identity:

    min over M ≻ 0 and ξ of  D(M, I) + γ Σ D(ξ_c, b_c),    D(A, B) = tr(A B⁻¹) − log det(A B⁻¹) − dimension

subject to v_cᵀ M v_c ≤ ξ_c for a similar pair (sign +1) and ≥ ξ_c for a dissimilar one (sign −1). Bregman
projections ascend the dual, whose value is −log det M + γ Σ log(b_c / ξ_c).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tml._kernels.bregman import project

_PRODUCTS_BETWEEN_INTERRUPTS = 2**29


@dataclass(frozen=True)
class ITMLResult:
    metric: np.ndarray
    objectives: np.ndarray
    gaps: np.ndarray


def solve_itml(
    differences: np.ndarray,
    signs: np.ndarray,
    bounds: tuple[float, float],
    *,
    slack_weight: float,
    tol: float,
    max_iter: int,
    random: np.random.Generator | None = None,
    advance: Callable[..., None] = lambda **figures: None,
) -> ITMLResult:
    """Sweep over the constraints until the relative duality gap is at most `tol`. No difference may be 0.

    With `random`, each sweep takes a new order. One fixed order can need thirty times the sweeps.
    """
    n, d = differences.shape
    metric, duals = np.eye(d), np.zeros(n)
    goals = np.where(signs > 0, *bounds)
    inverse_bounds = 1 / goals
    block = int(np.clip(d // 4, 8, 64))
    step = block * max(1, _PRODUCTS_BETWEEN_INTERRUPTS // (block * d * d))
    parts = [slice(start, start + step) for start in range(0, n, step)]
    distances = np.empty(n)
    objectives, gaps = [], []
    for _ in range(max_iter):
        order = np.arange(n) if random is None else random.permutation(n)
        for part in parts:
            chosen = order[part]
            state = duals[chosen], inverse_bounds[chosen]
            project(metric, differences[chosen], signs[chosen], *state, slack_weight, block)
            duals[chosen], inverse_bounds[chosen] = state
        for part in parts:
            distances[part] = np.einsum("ij,ij->i", differences[part] @ metric, differences[part])
        # The best slack for this metric is the bound itself, or the distance where that breaks the bound.
        ratios = distances / goals
        broken = ratios[signs * (ratios - 1) > 0]
        log_det = np.linalg.slogdet(metric)[1]
        objective = metric.trace() - log_det - d + slack_weight * (broken - np.log(broken) - 1).sum()
        dual = slack_weight * np.log(goals * inverse_bounds).sum() - log_det
        objectives.append(objective)
        gaps.append(max(objective - dual, 0.0) / objective if objective > 1e-12 else 0.0)
        advance(gap=gaps[-1])
        if gaps[-1] <= tol:
            break
    return ITMLResult((metric + metric.T) / 2, np.array(objectives), np.array(gaps))
