"""ITML's problem, where the prior is the identity:

    min over M ≻ 0 and ξ of  D(M, I) + γ Σ D(ξ_c, b_c),    D(A, B) = tr(A B⁻¹) − log det(A B⁻¹) − dimension

subject to v_cᵀ M v_c ≤ ξ_c for a similar pair (sign +1) and ≥ ξ_c for a dissimilar one (sign −1). Bregman
projections ascend the dual, whose value is −log det M + γ Σ log(b_c / ξ_c).
"""

from typing import Any

import numpy as np

from tml._kernels.bregman import project
from tml._numerics.labels.validation import renumber
from tml._numerics.linalg.statistics import order_by_value
from tml._pairs.solver.batch import Stop

_PRODUCTS_BETWEEN_INTERRUPTS = 2**29
Constraints = tuple[np.ndarray, np.ndarray]  # Index pairs, and their signs.


def solve_itml(
    differences: np.ndarray, signs: np.ndarray, bounds: Any, slack_weight: float, stop: Stop, random: Any
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The metric, and the history of the sweeps over the constraints. No difference may be 0.

    Each sweep takes a new random order, since one fixed order can need thirty times as many.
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
    for _ in range(stop.max_iter):
        order = random.permutation(n)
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
        if stop.report:
            stop.report(gap=gaps[-1])
        if gaps[-1] <= stop.tol:
            break
    return (metric + metric.T) / 2, {"objective": np.array(objectives), "duality_gap": np.array(gaps)}


def draw_constraints(
    X: np.ndarray, codes: np.ndarray, n_pairs: int, random: np.random.Generator
) -> Constraints:
    """Distinct index pairs in random order, at most `n_pairs` of each sign, and their signs (+1 similar).

    The draw depends neither on the order of the rows nor on the numbering of the classes.
    """
    ranked = order_by_value(X)
    groups = renumber(codes[ranked])
    ranked, groups = ranked[np.argsort(groups, kind="stable")], np.sort(groups)
    # Each row's later partners are one run of its own class, then one run of the other classes.
    after, class_ends = np.arange(1, len(X) + 1), np.searchsorted(groups, groups, side="right")
    similar = _draw_from_runs(after, class_ends - after, n_pairs, random)
    dissimilar = _draw_from_runs(class_ends, len(X) - class_ends, n_pairs, random)
    signs = np.repeat([1.0, -1.0], [len(similar), len(dissimilar)])
    order = random.permutation(len(signs))
    return ranked[np.vstack([similar, dissimilar])[order]], signs[order]


def _draw_from_runs(
    starts: np.ndarray, lengths: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    ends = np.cumsum(lengths, dtype=np.int64)
    drawn = random.choice(int(ends[-1]), min(count, int(ends[-1])), replace=False)
    rows = np.searchsorted(ends, drawn, side="right")
    return np.column_stack([rows, starts[rows] + drawn - (ends - lengths)[rows]])
