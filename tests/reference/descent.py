"""L-BFGS with a dense inverse Hessian, and RDML's smoothed objective pair by pair."""

import numpy as np


def dense_descent(objective, point, scaling, history, size, budget):
    """`history` lists the remembered (step, change of gradient), and is updated."""
    (value, gradient), used = objective(point), 1
    while used < budget:
        inverse = np.diag(scaling)
        if history:
            inverse *= history[-1][0] @ history[-1][1] / (history[-1][1] ** 2 @ scaling)
        for step, change in history:
            left = np.eye(len(point)) - np.outer(step, change) / (step @ change)
            inverse = left @ inverse @ left.T + np.outer(step, step) / (step @ change)
        step = -inverse @ gradient
        while True:
            (trial_value, trial_gradient), used = objective(point + step), used + 1
            rise, slope = trial_value - value, step @ gradient
            if rise <= 1e-4 * slope + 1e-14 * abs(value):
                break
            step = step * (0.1 if np.isnan(rise) else np.clip(slope / (2 * (slope - rise)), 0.1, 0.5))
        if step @ (trial_gradient - gradient) > 0:
            history[:] = [*history, (step, trial_gradient - gradient)][-size:]
        point, value, gradient = point + step, trial_value, trial_gradient
    return point, used


def smoothed_objective(X, pairs, signed_weights, anchors, margin, smoothing, ridge, F):
    """The value, and the gradient in F."""
    M = F @ F.T
    value, G = ridge / 2 * np.sum(M**2), ridge * M
    for (i, j), signed, anchor in zip(pairs, signed_weights, anchors, strict=True):
        v = X[i] - X[j]
        violation = margin - np.sign(signed) * (1 - v @ M @ v)
        slope = np.clip(anchor + violation / smoothing, 0, 1)
        value += abs(signed) * (slope * violation - smoothing / 2 * (slope - anchor) ** 2)
        G = G + signed * slope * np.outer(v, v)
    return value, 2 * G @ F
