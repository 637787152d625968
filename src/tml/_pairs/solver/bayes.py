"""Bayesian regularisation (Zhang and Yeung 2012, sections 4.3 and 5.1).

A Gamma(α, β) prior on a weight, integrated out, turns its term λ P into (α + n / 2) ln(β + P), where n counts
the values that P measures. The logarithm is concave, so its tangent lies above it: solving with the weight
λ = (α + n / 2) / (β + P) from the last solution can only lower the objective.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tml._pairs.settings import Optimum, PairSettings, Weights

_MOST_ROUNDS = 200

Penalties = dict[str, float]


def bayesian_terms(settings: PairSettings) -> list[str]:
    chosen = {
        "ridge": settings.ridge,
        "transfer": settings.transfer_weight,
        "manifold": settings.manifold_weight,
    }
    return [term for term, weight in chosen.items() if weight == "bayes"]


def majorise(
    optimise: Callable[[Weights, list[np.ndarray]], Optimum],
    penalties: Callable[[Optimum], Penalties],
    counts: dict[str, int],
    optimum: Optimum,
    settings: PairSettings,
) -> Optimum:
    """Iterate from `optimum`. `counts` holds n for each Bayesian term, and `penalties` gives each P."""
    shapes = {term: settings.prior_shape + count / 2 for term, count in counts.items()}

    def assess(candidate: Optimum) -> tuple[float, Weights]:
        value, updated = candidate.solution.objective, {}
        measured = penalties(candidate)
        for term, shape in shapes.items():
            size = settings.prior_rate + measured[term]
            value += shape * np.log(size) - getattr(candidate.weights, term) * measured[term]
            updated[term] = shape / size
        return float(value), replace(candidate.weights, **updated)

    value, weights = assess(optimum)
    values: list[float] = []
    n_iter, settled = optimum.solution.n_iter, False
    while not settled and len(values) < _MOST_ROUNDS and (not values or n_iter < settings.stop.max_iter):
        candidate = optimise(weights, optimum.solution.factors)
        n_iter += candidate.solution.n_iter
        next_value, next_weights = assess(candidate)
        # Only the SOCP and the online step, which minimise something else, can go uphill.
        if values and next_value > value:
            settled = True
            break
        moves = [abs(getattr(next_weights, term) / getattr(weights, term) - 1) for term in shapes]
        settled = max(moves) <= max(settings.stop.tol, 1e-7)
        optimum, value, weights = candidate, next_value, next_weights
        values.append(value)
    solution = replace(
        optimum.solution,
        n_iter=n_iter,
        history={"objective": np.array(values)},
        converged=settled and optimum.solution.converged,
    )
    return replace(optimum, solution=solution)
