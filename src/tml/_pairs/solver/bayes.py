"""Bayesian regularisation (Zhang and Yeung 2012, sections 4.3 and 5.1).

A Gamma(α, β) prior on a weight, integrated out, turns its term λ P into (α + n / 2) ln(β + P), where n counts
the values that P measures. The logarithm is concave, so its tangent lies above it: solving with the weight
λ = (α + n / 2) / (β + P) from the last solution can only lower the objective.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tml._pairs.settings import Optimum, PairSettings, Weights
from tml._pairs.solver.batch import Stop

_MOST_ROUNDS = 200

Penalties = dict[str, float]  # What each weight multiplies, by its name in `Weights`.


@dataclass(frozen=True)
class Prior:
    shapes: dict[str, float]  # α + n / 2 for each Bayesian weight.
    rate: float

    def assess(self, objective: float, weights: Weights, penalties: Penalties) -> tuple[float, Weights]:
        """The Bayesian objective of a solution that has `objective` under `weights`, and the next weights."""
        updated = {}
        for term, shape in self.shapes.items():
            size = self.rate + penalties[term]
            objective += shape * np.log(size) - getattr(weights, term) * penalties[term]
            updated[term] = shape / size
        return float(objective), replace(weights, **updated)


def make_prior(settings: PairSettings, width: int, n_tasks: int, n_coupled: int, has_graph: bool) -> Prior:
    """`n_tasks` metrics of side `width` are learned. Ω has the side `n_coupled`, or 0 if there is none."""
    counts = {}
    if settings.ridge == "bayes":
        counts["ridge"] = n_tasks * width**2
    if settings.transfer_weight == "bayes" and n_coupled:
        counts["transfer"] = n_coupled * (width if settings.prior_count == "printed" else width**2)
    if settings.manifold_weight == "bayes" and has_graph:
        counts["manifold"] = 0
    return Prior({term: settings.prior_shape + n / 2 for term, n in counts.items()}, settings.prior_rate)


def majorise(
    optimise: Callable[[Weights, list[np.ndarray]], Optimum],
    penalties: Callable[[Optimum], Penalties],
    prior: Prior,
    optimum: Optimum,
    stop: Stop,
) -> Optimum:
    """From `optimum`, set the weights and solve again, until they settle."""
    value, weights = prior.assess(optimum.solution.objective, optimum.weights, penalties(optimum))
    values: list[float] = []
    n_iter, settled = optimum.solution.n_iter, False
    while not settled and len(values) < _MOST_ROUNDS and (not values or n_iter < stop.max_iter):
        candidate = optimise(weights, optimum.solution.factors)
        n_iter += candidate.solution.n_iter
        next_value, next_weights = prior.assess(candidate.solution.objective, weights, penalties(candidate))
        # The cone program minimises something else, so it can go uphill.
        if values and next_value > value:
            settled = True
            break
        moves = [abs(getattr(next_weights, term) / getattr(weights, term) - 1) for term in prior.shapes]
        settled = max(moves) <= max(stop.tol, 1e-7)
        optimum, value, weights = candidate, next_value, next_weights
        values.append(value)
    solution = replace(
        optimum.solution,
        n_iter=n_iter,
        history={"objective": np.array(values)},
        converged=settled and optimum.solution.converged,
    )
    return replace(optimum, solution=solution)
