"""Zhang and Yeung's own solver: Table I for each metric, then Ω, then the Bayesian weights, in rounds.

Table I is a perceptron, which the regularisers reach only through its start. That is their minimiser,

    − (λ2 Σ_{j≠i} Γ_ij M_j + λ3 XᵀLX) / (λ1 + λ2 Γ_ii)      with Γ = Ω⁻¹,

for task i: the start of problems 7, 17 and 21 alike. A round need not lower the objective, so the rounds end
when the starts come to rest.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tml._numerics.linalg.perceptron import run_perceptron
from tml._numerics.linalg.psd import psd_factor
from tml._numerics.runtime.memory import read_rows
from tml._pairs.loss.task import Task
from tml._pairs.settings import Optimum, PairSettings, Weights
from tml._pairs.solver.batch import Solution
from tml._pairs.solver.bayes import Prior
from tml._pairs.solver.coupling import Coupling, SourceCoupling, invertible

_PAIRS_A_CALL = 2**20


def solve_online(
    tasks: list[Task],
    coupling: Coupling | None,
    manifold: np.ndarray | None,
    weights: Weights,
    prior: Prior,
    settings: PairSettings,
) -> Optimum:
    """Ω starts as a multiple of the identity, so the first round is RDML under any weights."""
    width, stop = tasks[0].X.shape[1], settings.stop
    sources = coupling.sources if isinstance(coupling, SourceCoupling) else np.zeros((0, width**2))
    metrics = np.vstack([sources, np.zeros((len(tasks), width**2))])
    learned = metrics[len(sources) :]
    smoothness = np.zeros(width**2) if manifold is None else manifold.ravel()
    covariance = np.eye(len(metrics)) / len(metrics)
    precision, starts = np.linalg.inv(covariance), np.zeros_like(learned)
    weights = replace(weights, **dict.fromkeys(prior.shapes, 1.0))

    def start_of(index: int) -> np.ndarray:
        pulls = weights.transfer * precision[len(sources) + index]
        own, pulls[len(sources) + index] = pulls[len(sources) + index], 0
        return -(pulls @ metrics + weights.manifold * smoothness) / (weights.ridge + own)

    objectives: list[float] = []
    change, settled = np.inf, False
    while not settled and len(objectives) < stop.max_iter:
        for index, task in enumerate(tasks):
            starts[index] = start_of(index)
            learned[index] = _table_one(task, starts[index].reshape(width, width), settings).ravel()
        if isinstance(coupling, SourceCoupling) and settings.socp:
            covariance = invertible(coupling.cone_covariance(learned))
        elif coupling is not None:
            covariance = invertible(coupling.covariance(learned))
        precision = np.linalg.inv(covariance)
        penalties = {
            "ridge": float(np.vdot(learned, learned)) / 2,
            "transfer": float(np.vdot(precision, metrics @ metrics.T)) / 2,
            "manifold": float((learned @ smoothness).sum()),
        }
        factors = [psd_factor(metric.reshape(width, width)) for metric in learned]
        loss = sum(task.loss.survey(F, 1.0).loss for task, F in zip(tasks, factors, strict=True))
        value, weights = prior.assess(_objective(loss, weights, penalties), weights, penalties)
        objectives.append(value)
        if stop.report:
            stop.report(1, objective=value)

        # The pairs are the same in each round, so equal starts would repeat it. Where the classes overlap,
        # a perceptron magnifies the least difference, and the starts stop closing in before they meet.
        before, change = change, _relative_change(starts, np.array(list(map(start_of, range(len(tasks))))))
        settled = change <= stop.tol or change >= before
    history = {"objective": np.array(objectives)}
    objective = _objective(loss, weights, penalties)
    return Optimum(
        Solution(factors, objective, np.inf, len(objectives), history, settled), weights, covariance
    )


def _objective(loss: float, weights: Weights, penalties: dict[str, float]) -> float:
    return loss + sum(getattr(weights, term) * size for term, size in penalties.items())


def _relative_change(old: np.ndarray, new: np.ndarray) -> float:
    return float(np.linalg.norm(new - old) / (max(np.linalg.norm(new), np.linalg.norm(old)) or 1.0))


def _table_one(task: Task, metric: np.ndarray, settings: PairSettings) -> np.ndarray:
    assert settings.learning_rate is not None
    X, generator = read_rows(task.X), settings.generator()
    if settings.n_steps is None:
        batches = _shuffled_pairs(task, generator)
    else:
        batches = _random_pairs(task, settings.n_steps, generator)
    for pairs in batches:
        signs = np.where(task.codes[pairs[:, 0]] == task.codes[pairs[:, 1]], 1, -1)
        metric = run_perceptron(metric, X, pairs, signs, settings.learning_rate, settings.pairs.margin)
    return metric


def _random_pairs(task: Task, count: int, generator: np.random.Generator) -> Iterator[np.ndarray]:
    """Each pair of the task has the same chance at every step."""
    n_rows = len(task.codes)
    for done in range(0, count, _PAIRS_A_CALL):
        size = min(count - done, _PAIRS_A_CALL)
        if task.pair_set is not None:
            yield generator.choice(task.pair_set.pairs, size)
        else:
            first = generator.integers(n_rows, size=size)
            yield np.column_stack([first, (first + generator.integers(1, n_rows, size)) % n_rows])


def _shuffled_pairs(task: Task, generator: np.random.Generator) -> Iterator[np.ndarray]:
    """Each pair of the task once."""
    if task.pair_set is not None:
        yield generator.permutation(task.pair_set.pairs)
        return
    n_rows = len(task.codes)
    for rows in np.array_split(generator.permutation(n_rows), min(n_rows, -(-(n_rows**2) // _PAIRS_A_CALL))):
        position, partners = np.nonzero(rows[:, None] < np.arange(n_rows))
        yield generator.permutation(np.column_stack([rows[position], partners]))
