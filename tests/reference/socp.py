"""Problem 10 of Zhang and Yeung as they print it: a second-order cone program for the task covariance."""

import numpy as np


def cone_program(gram):
    """Ω for Ψ = `gram`, whose last task is the target."""
    import cvxpy as cp

    gram, count = gram / np.trace(gram), len(gram) - 1
    values, U = np.linalg.eigh(gram[:-1, :-1])
    t, own, cross, h = cp.Variable(nonneg=True), cp.Variable(), cp.Variable(count), cp.Variable(count)
    a = (1 - own) / count
    f, r = U.T @ (cross - t * gram[:-1, -1]), a - t * values
    constraints = [
        cp.SOC(r + h, cp.vstack([2 * f, r - h]), axis=0),
        cp.sum(h) <= own - t * gram[-1, -1],
        cp.SOC(a + own, cp.hstack([2 * cross, a - own])),
    ]
    cp.Problem(cp.Maximize(t), constraints).solve(solver="CLARABEL")
    return np.block([[a.value * np.eye(count), cross.value[:, None]], [cross.value, own.value]])
