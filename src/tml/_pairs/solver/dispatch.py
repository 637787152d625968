"""Sends a problem to the solver that the settings ask for."""

from dataclasses import dataclass

import numpy as np

from tml._pairs.loss.task import Task, threads_among
from tml._pairs.settings import Optimum, PairSettings, Weights
from tml._pairs.solver.alternation import alternate
from tml._pairs.solver.batch import solve
from tml._pairs.solver.bayes import Penalties, majorise, make_prior
from tml._pairs.solver.coupling import Coupling, SourceCoupling
from tml._pairs.solver.online import solve_online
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
        settings, coupling, n_tasks = self.settings, self.coupling, len(self.tasks)
        n_sources = coupling.n_sources if isinstance(coupling, SourceCoupling) else 0
        n_coupled = 0 if coupling is None else n_sources + n_tasks
        prior = make_prior(settings, self.n_features, n_tasks, n_coupled, self.manifold is not None)
        if settings.is_online:
            return solve_online(self.tasks, coupling, self.manifold, weights, prior, settings)
        optimum = self._at(weights, factors)
        return majorise(self._at, self._penalties, prior, optimum, settings.stop) if prior.shapes else optimum

    def _at(self, weights: Weights, factors: list[np.ndarray]) -> Optimum:
        problem = Problem(
            self.tasks,
            weights.ridge,
            self.coupling if weights.transfer > 0 else None,
            weights.transfer,
            weights.manifold * self.manifold if self.manifold is not None and weights.manifold > 0 else None,
            threads_among(self.tasks, self.settings.pairs.n_threads),
        )
        if self.settings.socp and problem.coupling is not None:
            solution, covariance = alternate(problem, factors, self.settings.stop)
        else:
            solution, covariance = solve(problem, factors, self.settings.stop), np.ones((1, 1))
        if self.coupling is not None and len(covariance) == 1:
            covariance = self.coupling.covariance(flat_metrics(solution.factors))
        return Optimum(solution, weights, covariance)

    def _penalties(self, optimum: Optimum) -> Penalties:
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
