"""Sends a problem to the solver that the settings ask for, and iterates where a weight is Bayesian.

Bayesian regularisation (Zhang and Yeung 2012, sections 4.3 and 5.1):
a Gamma(α, β) prior on a weight, integrated out, turns its term λ P into (α + n / 2) ln(β + P), where n counts
the values that P measures. The logarithm is concave, so its tangent lies above it: solving with the weight
λ = (α + n / 2) / (β + P) from the last solution can only lower the objective.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tml._pairs.loss.task import Task, threads_among
from tml._pairs.settings import Optimum, PairSettings, Weights
from tml._pairs.solver.alternation import alternate
from tml._pairs.solver.batch import solve
from tml._pairs.solver.coupling import Coupling
from tml._pairs.solver.problem import Problem, flat_metrics

_MOST_ROUNDS = 200

Penalties = dict[str, float]


@dataclass(frozen=True)
class Dispatcher:
    tasks: list[Task]
    coupling: Coupling | None
    manifold: np.ndarray | None  # XᵀLX
    n_features: int  # Of the user's X, which may be more than the frame keeps.
    settings: PairSettings

    def minimise(self, weights: Weights, factors: list[np.ndarray]) -> Optimum:
        """Solve from `factors`. Where a weight is Bayesian, its number in `weights` is only the first."""
        optimum = self._at(weights, factors)
        counts = {"ridge": len(self.tasks) * self.n_features**2}
        if self.coupling is not None:
            counts["transfer"] = self.n_features * len(optimum.covariance)  # As printed; d² m would be right.
        if self.manifold is not None:
            counts["manifold"] = 0
        settings = self.settings
        given = {
            "ridge": settings.ridge,
            "transfer": settings.transfer_weight,
            "manifold": settings.manifold_weight,
        }
        counts = {term: count for term, count in counts.items() if given[term] == "bayes"}
        return _majorise(self._at, self._penalties, counts, optimum, settings) if counts else optimum

    def _at(self, weights: Weights, factors: list[np.ndarray]) -> Optimum:
        problem = Problem(
            self.tasks,
            weights.ridge,
            self.coupling if weights.transfer > 0 else None,
            weights.transfer,
            weights.manifold * self.manifold if self.manifold is not None and weights.manifold > 0 else None,
            threads_among(self.tasks, self.settings.pairs.n_threads),
        )
        if self.settings.learning_rate is not None or (self.settings.socp and problem.coupling is not None):
            solution, covariance = alternate(problem, factors, self.settings)
        else:
            solution, covariance = solve(problem, factors, self.settings.stop), np.ones((1, 1))
        if self.coupling is not None and len(covariance) == 1:
            covariance = self.coupling.covariance(flat_metrics(solution.factors))
        return Optimum(solution, weights, covariance)

    def _penalties(self, optimum: Optimum) -> Penalties:
        """What each weight multiplies."""
        factors, weights = optimum.solution.factors, optimum.weights
        metrics = flat_metrics(factors)
        ridge = float(np.vdot(metrics, metrics)) / 2
        manifold = 0.0 if self.manifold is None else float(np.vdot(self.manifold, metrics))
        penalties = {"ridge": ridge, "manifold": manifold}
        if weights.transfer > 0:
            # By subtraction, since only the solver knows which Ω the objective holds.
            loss = sum(task.loss.survey(F, 1.0).loss for task, F in zip(self.tasks, factors, strict=True))
            rest = optimum.solution.objective - loss - weights.ridge * ridge - weights.manifold * manifold
            penalties["transfer"] = max(rest, 0.0) / weights.transfer
        return penalties


def _majorise(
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
