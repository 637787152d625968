"""TML's published alternation (Zhang and Yeung 2012, section 4.2), with the batch solver as its metric step.

For a fixed Ω, tr(Σ̃ Ω⁻¹ Σ̃ᵀ) = T / a + ‖s − S β‖² / t, with β = ω_m / a and t = ω − a ‖β‖².
The Ω step is the paper's cone program. It does not minimise the objective, so the result has no certificate.
"""

from dataclasses import replace

import numpy as np

from tml._pairs.solver.batch import Solution, Stop, solve
from tml._pairs.solver.coupling import Envelope, SourceCoupling, invertible, transfer_covariance
from tml._pairs.solver.problem import Problem, flat_metrics

_MOST_ROUNDS = 100


class FixedCoupling:
    """tr(Σ̃ Ω⁻¹ Σ̃ᵀ) for one Ω."""

    def __init__(self, coupling: SourceCoupling, covariance: np.ndarray) -> None:
        self.matrix = invertible(covariance)
        variance, cross = self.matrix[0, 0], self.matrix[-1, :-1]
        self.centre = cross / variance @ coupling.sources
        self.share = float(self.matrix[-1, -1] - cross @ cross / variance)
        self.constant = coupling.total / float(variance)

    def envelope(self, metrics: np.ndarray, smoothing: float) -> Envelope:
        residual, stiffness = metrics - self.centre, 1 / (self.share + smoothing)
        return Envelope(float(np.vdot(residual, residual)) * stiffness, residual * stiffness, stiffness)

    def covariance(self, metrics: np.ndarray) -> np.ndarray:
        return self.matrix


def alternate(problem: Problem, factors: list[np.ndarray], stop: Stop) -> tuple[Solution, np.ndarray]:
    """Alternate from Ω = I / (K + 1) until the objective settles. Returns the solution and its Ω."""
    coupling = problem.coupling
    assert isinstance(coupling, SourceCoupling)
    count = coupling.n_sources
    fixed = FixedCoupling(coupling, transfer_covariance(np.zeros(count), 1 / (count + 1)))
    objectives: list[float] = []
    settled, solved = False, True
    while not settled and len(objectives) < min(stop.max_iter, _MOST_ROUNDS):
        step = solve(replace(problem, coupling=fixed), factors, replace(stop, report=None))
        factors, solved = step.factors, step.converged
        fixed = FixedCoupling(coupling, coupling.cone_covariance(flat_metrics(factors)))
        objectives.append(_objective(replace(problem, coupling=fixed), factors))
        if stop.report:
            stop.report(1, objective=objectives[-1])
        if len(objectives) > 1:
            enough = stop.tol * (objectives[-1] - problem.transfer_weight / 2 * coupling.constant)
            settled = abs(objectives[-2] - objectives[-1]) <= enough
    history = {"objective": np.array(objectives)}
    solution = Solution(factors, objectives[-1], np.inf, len(objectives), history, settled and solved)
    return solution, fixed.matrix


def _objective(problem: Problem, factors: list[np.ndarray]) -> float:
    assert problem.coupling is not None
    metrics = flat_metrics(factors)
    value = problem.tasks[0].loss.survey(factors[0], 1.0).loss + problem.ridge / 2 * np.vdot(metrics, metrics)
    if problem.linear is not None:
        value += np.vdot(problem.linear, metrics)
    trace = problem.coupling.constant + problem.coupling.envelope(metrics, 0.0).value
    return float(value + problem.transfer_weight / 2 * trace)
