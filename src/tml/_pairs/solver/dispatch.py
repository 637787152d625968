"""Sends a problem whose weights are still open to the solver that the settings ask for."""

from dataclasses import dataclass

import numpy as np

from tml._pairs.loss.task import Task, threads_among
from tml._pairs.settings import Optimum, PairSettings, Weights
from tml._pairs.solver.alternation import alternate
from tml._pairs.solver.batch import solve
from tml._pairs.solver.bayes import Penalties, bayesian_terms, majorise
from tml._pairs.solver.coupling import Coupling
from tml._pairs.solver.problem import Problem, flat_metrics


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
        counts = {term: counts[term] for term in bayesian_terms(self.settings) if term in counts}
        return majorise(self._at, self._penalties, counts, optimum, self.settings) if counts else optimum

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
