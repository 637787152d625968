"""TML's published alternation between the metric and Ω (Zhang and Yeung 2012, section 4.2).

For a fixed Ω, tr(Σ̃ Ω⁻¹ Σ̃ᵀ) = T / a + ‖s − S β‖² / t, with β = ω_m / a and t = ω − a ‖β‖².
The metric step is the batch solver or Table I; the Ω step is exact or the SOCP. Neither Table I nor the SOCP
minimises the objective, so the result carries no certificate.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tml._numerics.linalg.perceptron import run_perceptron
from tml._numerics.linalg.psd import psd_factor
from tml._numerics.runtime.memory import read_rows
from tml._numerics.runtime.messages import warn
from tml._pairs.loss.task import Task
from tml._pairs.settings import PairSettings
from tml._pairs.solver.batch import Solution, solve
from tml._pairs.solver.coupling import Envelope, SourceCoupling, transfer_covariance
from tml._pairs.solver.problem import Problem, flat_metrics
from tml._pairs.solver.socp import CovarianceProgram

_MOST_ROUNDS = 100
# A singular Ω is mixed with this much of the identity, so that its inverse exists.
_LEAST_EIGENVALUE = 1e-6
_PAIRS_A_CALL = 2**20


class FixedCoupling:
    """tr(Σ̃ Ω⁻¹ Σ̃ᵀ) for one Ω."""

    def __init__(self, coupling: SourceCoupling, covariance: np.ndarray) -> None:
        size = len(covariance)
        lacking = max(0.0, _LEAST_EIGENVALUE - np.linalg.eigvalsh(covariance)[0])
        self.matrix = (covariance + lacking * np.eye(size)) / (1 + lacking * size)
        variance, cross = self.matrix[0, 0], self.matrix[-1, :-1]
        self.centre = cross / variance @ coupling.sources
        self.share = float(self.matrix[-1, -1] - cross @ cross / variance)
        self.constant = coupling.total / float(variance)

    def envelope(self, metrics: np.ndarray, smoothing: float) -> Envelope:
        residual, stiffness = metrics - self.centre, 1 / (self.share + smoothing)
        return Envelope(float(np.vdot(residual, residual)) * stiffness, residual * stiffness, stiffness)

    def covariance(self, metrics: np.ndarray) -> np.ndarray:
        return self.matrix


def alternate(
    problem: Problem, factors: list[np.ndarray], settings: PairSettings
) -> tuple[Solution, np.ndarray]:
    """Alternate from Ω = I / (K + 1) until the objective settles. Returns the solution and its Ω."""
    coupling, stop = problem.coupling, settings.stop
    if not isinstance(coupling, SourceCoupling):
        factors = [_online_step(problem, None, settings)]
        objective = _objective(problem, factors)
        history = {"objective": np.array([objective])}
        return Solution(factors, objective, np.inf, 1, history, True), np.ones((1, 1))
    count = coupling.n_sources
    program = CovarianceProgram(coupling.gram) if settings.socp else None
    fixed = FixedCoupling(coupling, transfer_covariance(np.zeros(count), 1 / (count + 1)))
    objectives: list[float] = []
    settled, solved = False, True
    while not settled and len(objectives) < min(stop.max_iter, _MOST_ROUNDS):
        if settings.learning_rate is None:
            step = solve(replace(problem, coupling=fixed), factors, replace(stop, report=None))
            factors, solved = step.factors, step.converged
        else:
            factors = [_online_step(problem, fixed, settings)]
        covariance = _covariance_step(coupling, program, flat_metrics(factors))
        fixed = FixedCoupling(coupling, covariance)
        objectives.append(_objective(replace(problem, coupling=fixed), factors))
        if stop.report:
            stop.report(1, objective=objectives[-1])
        if len(objectives) > 1:
            fall = objectives[-2] - objectives[-1]
            enough = stop.tol * (objectives[-1] - problem.transfer_weight / 2 * coupling.constant)
            # A perceptron never comes to rest, so it stops once it fails to descend.
            settled = (abs(fall) if settings.learning_rate is None else fall) <= enough
    history = {"objective": np.array(objectives)}
    return Solution(
        factors, objectives[-1], np.inf, len(objectives), history, settled and solved
    ), fixed.matrix


def _covariance_step(
    coupling: SourceCoupling, program: CovarianceProgram | None, metrics: np.ndarray
) -> np.ndarray:
    if program is not None:
        covariance = program.solve(coupling.sources @ metrics[0], float(metrics[0] @ metrics[0]))
        if covariance is not None:
            return covariance
        warn("ECOS failed on the SOCP, so this round uses the exact task covariance.")
    return coupling.covariance(metrics)


def _objective(problem: Problem, factors: list[np.ndarray]) -> float:
    metrics = flat_metrics(factors)
    value = problem.tasks[0].loss.survey(factors[0], 1.0).loss + problem.ridge / 2 * np.vdot(metrics, metrics)
    if problem.linear is not None:
        value += np.vdot(problem.linear, metrics)
    if problem.coupling is not None:
        trace = problem.coupling.constant + problem.coupling.envelope(metrics, 0.0).value
        value += problem.transfer_weight / 2 * trace
    return float(value)


def _online_step(problem: Problem, fixed: FixedCoupling | None, settings: PairSettings) -> np.ndarray:
    """Table I: one pass over the pairs, from the minimiser of the regularisers alone."""
    assert settings.learning_rate is not None
    task = problem.tasks[0]
    metric = np.zeros_like(task.pair_scatter) if problem.linear is None else -problem.linear
    pull = 0.0
    if fixed is not None:
        pull = problem.transfer_weight / fixed.share
        metric += pull * fixed.centre.reshape(metric.shape)
    metric /= problem.ridge + pull
    X = read_rows(task.X)
    for pairs in _shuffled_pairs(task, settings.generator()):
        signs = np.where(task.codes[pairs[:, 0]] == task.codes[pairs[:, 1]], 1, -1)
        metric = run_perceptron(metric, X, pairs, signs, settings.learning_rate, settings.pairs.margin)
    return psd_factor(metric)


def _shuffled_pairs(task: Task, generator: np.random.Generator) -> Iterator[np.ndarray]:
    if task.pair_set is not None:
        yield generator.permutation(task.pair_set.pairs)
        return
    n_rows = len(task.codes)
    for rows in np.array_split(generator.permutation(n_rows), min(n_rows, -(-(n_rows**2) // _PAIRS_A_CALL))):
        position, partners = np.nonzero(rows[:, None] < np.arange(n_rows))
        yield generator.permutation(np.column_stack([rows[position], partners]))
