"""The batch solver of the problem in `problem`, which stops on its duality gap.

It writes M = F Fᵀ, so that a step needs no projection, and runs L-BFGS on a smoothed objective. After each
round of steps a certificate says which part of the gap is largest: it then descends further, or moves the
multipliers of the two kinks, and it adjusts the rank of F.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tml._kernels.coupling import CoupledObjective
from tml._kernels.eigen import eigh
from tml._kernels.pair_objective import PairObjective
from tml._numerics.runtime.threads import share_out
from tml._pairs.loss.pair_loss import Objective
from tml._pairs.solver.coupling import SourceCoupling
from tml._pairs.solver.lbfgs import Lbfgs
from tml._pairs.solver.problem import Certificate, Problem, Smoothing, TaskSlope, certify, flat_metrics

PASSES_A_ROUND = 16
FIRST_HINGE_SMOOTHING = 0.3
_TINY_RIDGE = 1e-3
_LEAST_SMOOTHING = 1e-12
_ROUNDS_WITHOUT_PROGRESS = 100
_FINEST = 1e-4
_GAP_OF_ROUNDING = 1e-14

Report = Callable[..., None]
_FADED = 1e-3
_VANISHED = 1e-14


@dataclass(frozen=True)
class Stop:
    tol: float
    max_iter: int
    report: Report | None = None


@dataclass(frozen=True)
class Solution:
    """The best point met. `gap` is relative, and leaves out the coupling's constant."""

    factors: list[np.ndarray]
    objective: float
    gap: float
    n_iter: int
    history: dict[str, np.ndarray]
    converged: bool


def solve(problem: Problem, factors: list[np.ndarray], stop: Stop) -> Solution:
    """Minimise from `factors`, one for each task. The result is never worse than the start."""
    smoothing, memory = _begin(problem, factors)
    constant = problem.transfer_weight / 2 * problem.coupling.constant if problem.coupling else 0.0
    best, objective, bound, n_iter = factors, np.inf, 0.0, 0
    rounds: list[tuple[int, float, float]] = []
    anchored: Certificate | None = None
    descent_gap, fineness = np.inf, 1.0
    while True:
        certificate = certify(problem, factors, smoothing)
        if certificate.objective < objective:
            best, objective = factors, certificate.objective
        bound = max(bound, certificate.bound)
        gap = max((objective - bound) / bound, _GAP_OF_ROUNDING) if bound > 0 else np.inf
        if stop.report and rounds:
            stop.report(n_iter - rounds[-1][0], objective=objective + constant, gap=gap)
        rounds.append((n_iter, objective + constant, gap))
        if n_iter and (gap <= stop.tol or n_iter >= stop.max_iter or _has_stalled(rounds)):
            break
        smoothing_gap = certificate.hinge_gap + certificate.coupling_gap
        if n_iter and certificate.descent_gap < max(smoothing_gap, 0.3 * stop.tol * objective):
            _move_multipliers(problem, smoothing, certificate, anchored)
            anchored, descent_gap = certificate, np.inf
        else:
            if certificate.descent_gap > 0.8 * descent_gap:
                # Many faint directions, each too small for a column, can add up to more than the tolerance.
                fineness = max(fineness / 4, _FINEST)
            descent_gap = certificate.descent_gap
        budget = min(PASSES_A_ROUND, stop.max_iter - n_iter)
        sought = (fineness * min(gap, 1.0), fineness * stop.tol)
        factors, used = _round(problem, factors, certificate, smoothing, memory, sought, budget)
        n_iter = min(n_iter + used, stop.max_iter)
    history = dict(
        zip(("n_iter", "objective", "duality_gap"), map(np.array, zip(*rounds, strict=True)), strict=True)
    )
    return Solution(best, objective + constant, float(gap), n_iter, history, bool(gap <= stop.tol))


def improve(problem: Problem, factors: list[np.ndarray]) -> list[np.ndarray]:
    """One round of descent, with no check of where it ends: enough to compare weights by."""
    smoothing, memory = _begin(problem, factors)
    certificate = certify(problem, factors, smoothing)
    return _round(problem, factors, certificate, smoothing, memory, (1.0, 0.1), PASSES_A_ROUND)[0]


def _begin(problem: Problem, factors: list[np.ndarray]) -> tuple[Smoothing, Lbfgs]:
    for task in problem.tasks:
        task.loss.drop_anchors()
    smoothing = Smoothing(_first_hinge_smoothing(problem), _first_coupling_smoothing(problem, factors))
    return smoothing, Lbfgs()


def _round(
    problem: Problem,
    factors: list[np.ndarray],
    certificate: Certificate,
    smoothing: Smoothing,
    memory: Lbfgs,
    gap_and_tol: tuple[float, float],
    budget: int,
) -> tuple[list[np.ndarray], int]:
    """Revise the ranks and descend. Returns the factors and the passes made."""
    factors, scaling = _refactor(problem, factors, certificate, smoothing, memory, *gap_and_tol)
    shapes = [factor.shape for factor in factors]
    objective = _smoothed_objective(problem, smoothing, shapes)
    point, used = memory.descend(objective, np.concatenate([F.ravel() for F in factors]), scaling, budget)
    return _unpack(point, shapes), used


def _has_stalled(rounds: list[tuple[int, float, float]]) -> bool:
    """Rounding, not the budget, limits the gap."""
    gap = rounds[-1][2]
    if gap <= _GAP_OF_ROUNDING:
        return True
    return (
        gap < 1e-6
        and len(rounds) > _ROUNDS_WITHOUT_PROGRESS
        and gap > 0.99 * rounds[-_ROUNDS_WITHOUT_PROGRESS][2]
    )


def _first_hinge_smoothing(problem: Problem) -> float:
    """Under a tiny ridge, separable pairs end with tiny slopes, and the usual smoothing is far too sharp."""
    strength = (problem.ridge + problem.transfer_weight) / problem.tasks[0].ridge_unit
    return FIRST_HINGE_SMOOTHING * min(max(1.0, _TINY_RIDGE / strength), 1e12)


def _first_coupling_smoothing(problem: Problem, factors: list[np.ndarray]) -> float:
    """The smoothing that rounds R's kink off over about the size of the metric."""
    if problem.coupling is None or problem.coupling.constant == 0:
        return 1 / len(factors)
    size = float(np.linalg.norm(factors[0].T @ factors[0])) or problem.tasks[0].ridge_unit ** -0.5
    return min(1.0, size / problem.coupling.constant**0.5)


def _move_multipliers(
    problem: Problem, smoothing: Smoothing, now: Certificate, before: Certificate | None
) -> None:
    """Move the multipliers, and sharpen a kink whose share of the gap is the largest and falls slowly."""
    largest = max(now.hinge_gap, now.coupling_gap, now.descent_gap)
    anchored = all([task.loss.move_anchors() for task in problem.tasks])
    if not anchored and now.hinge_gap == largest:
        smoothing.hinge = max(smoothing.hinge / 3, _LEAST_SMOOTHING)
    elif before is not None and now.hinge_gap == largest and largest > before.hinge_gap / 2:
        stuck = largest > 0.9 * before.hinge_gap and smoothing.hinge > FIRST_HINGE_SMOOTHING
        smoothing.hinge = max(smoothing.hinge / (8 if stuck else 2), _LEAST_SMOOTHING)
    elif before is not None and now.coupling_gap == largest and largest > before.coupling_gap / 2:
        smoothing.coupling = max(smoothing.coupling / 2, _LEAST_SMOOTHING)
    smoothing.shift = smoothing.coupling * now.next_shift


def _refactor(
    problem: Problem,
    factors: list[np.ndarray],
    certificate: Certificate,
    smoothing: Smoothing,
    memory: Lbfgs,
    gap: float,
    tol: float,
) -> tuple[list[np.ndarray], np.ndarray]:
    """Revise each factor's rank, carry the memory along, and return the factors and their preconditioner."""
    # A direction is worth a column if leaving it out would cost the bound a hundredth of what it may lose.
    least_gain = 0.02 * problem.ridge * certificate.objective * max(tol, 1e-3 * gap)
    revised, rotations, scalings = [], [], []
    for task, factor, slope in zip(problem.tasks, factors, certificate.slopes, strict=True):
        hinge = max(slope.curved_weight, 3e-4) / max(smoothing.hinge, 1e-6)
        curvature = Curvature(hinge, certificate.stiffness, np.abs(np.diagonal(task.pair_scatter)))
        factor, rotation = _revise_rank(factor, slope, curvature, gap, least_gain)
        revised.append(factor)
        rotations.append(np.zeros((len(rotation), factor.shape[1])))
        rotations[-1][:, : rotation.shape[1]] = rotation
        scalings.append(_inverse_curvatures(factor, slope, curvature))

    def convert(rows: np.ndarray) -> np.ndarray:
        parts = np.split(rows, np.cumsum([factor.size for factor in factors])[:-1], axis=1)
        stacked = len(rows) * len(factors[0])
        turned = [
            (part.reshape(stacked, len(rotation)) @ rotation).reshape(len(rows), factor.size)
            for part, rotation, factor in zip(parts, rotations, revised, strict=True)
        ]
        return turned[0] if len(turned) == 1 else np.hstack(turned)

    memory.change_variables(convert)
    return revised, np.concatenate(scalings)


def _unpack(point: np.ndarray, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    factors, start = [], 0
    for width, rank in shapes:
        factors.append(point[start : start + width * rank].reshape(width, rank))
        start += width * rank
    return factors


def _smoothed_objective(problem: Problem, smoothing: Smoothing, shapes: list[tuple[int, ...]]) -> Objective:
    """Of all the factors, flattened. Where they are coupled, the ridge joins the coupling."""
    coupling, linear, ridge = problem.coupling, problem.linear, problem.ridge
    terms = [
        task.loss.objective(max(rank, 1), smoothing.hinge, 0.0 if coupling else ridge)
        for task, (_, rank) in zip(problem.tasks, shapes, strict=True)
    ]
    first, *others = terms
    if not others and coupling is None and linear is None:
        return first
    if not others and isinstance(first, PairObjective) and (rank := shapes[0][1]):
        fixed = 0.0 if linear is None else linear
        if coupling is None:
            return CoupledObjective(first, rank, 0.0, fixed, None)
        if isinstance(coupling, SourceCoupling):
            to_sources = coupling.smoothed(smoothing.coupling), problem.transfer_weight, smoothing.shift
            return CoupledObjective(first, rank, ridge, fixed, to_sources)

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        factors, value = _unpack(point, shapes), 0.0
        pulls = None  # The gradient in each M of all that the terms leave out.
        if coupling is not None or linear is not None:
            metrics = flat_metrics(factors)
            pulls = np.zeros_like(metrics) if coupling is None else ridge * metrics
        if coupling is not None:
            envelope = coupling.envelope(metrics + smoothing.shift, smoothing.coupling)
            value = (problem.transfer_weight * envelope.value + ridge * np.vdot(metrics, metrics)) / 2
            pulls += problem.transfer_weight * envelope.half_gradient
        if linear is not None:
            value += (metrics @ linear.ravel()).sum()
            pulls += linear.ravel()

        def own_terms(index: int) -> tuple[float, np.ndarray]:
            factor = factors[index]
            if factor.size == 0:  # M = 0, which a column of zeros gives too.
                return terms[index](np.zeros(len(factor)))[0], np.zeros(0)
            own, gradient = terms[index](factor.ravel())
            if pulls is not None:
                gradient += 2 * (pulls[index].reshape(len(factor), len(factor)) @ factor).ravel()
            return own, gradient

        values, gradients = zip(*share_out(own_terms, range(len(factors)), problem.n_threads), strict=True)
        return float(value + sum(values)), np.concatenate(gradients) if gradients[1:] else gradients[0]

    return evaluate


@dataclass(frozen=True)
class Curvature:
    """The Hessian in M is taken to be hinge · (A ⊗ A) + regulariser · I, with A = diag(spread)."""

    hinge: float
    regulariser: float
    spread: np.ndarray


def _revise_rank(
    factor: np.ndarray, slope: TaskSlope, curvature: Curvature, gap: float, least_gain: float
) -> tuple[np.ndarray, np.ndarray]:
    """F with orthogonal columns, less those that are fading, and with new ones where the objective falls.

    A stationary F of too low a rank is a saddle point, and too high a rank wastes time. Also returns the
    rotation that takes the old columns to those kept. A new column needs a squared slope of `least_gain`.
    """
    sizes, rotation = eigh(factor.T @ factor)
    factor = factor @ rotation
    largest = sizes.max(initial=0.0)
    growing = np.einsum("ij,ij->j", factor, slope.slack @ factor) < 0
    keep = sizes > largest * np.where(growing, _VANISHED, max(_VANISHED, _FADED * gap))
    factor, rotation = factor[:, keep], rotation[:, keep]
    new = _new_columns(factor / np.sqrt(sizes[keep]), slope, curvature, least_gain)
    return np.hstack([factor, new[:, : len(factor) - factor.shape[1]]]), rotation


def _new_columns(axes: np.ndarray, slope: TaskSlope, curvature: Curvature, least_gain: float) -> np.ndarray:
    outside = slope.wanted - axes @ (axes.T @ slope.wanted)
    sizes, rotation = eigh(outside.T @ outside)
    present = sizes > max(np.sqrt(least_gain), 1e-12 * np.vdot(slope.wanted, slope.wanted))
    directions = outside @ (rotation[:, present] / np.sqrt(sizes[present]))
    slopes, rotation = eigh(directions.T @ slope.slack @ directions)
    steep = slopes < -np.sqrt(least_gain)
    directions = directions @ rotation[:, steep]
    # A cautious Newton step along each; they stiffen one another.
    hinge = 3 * np.sqrt(steep.sum()) * curvature.hinge * (curvature.spread @ directions**2) ** 2
    return directions * np.sqrt(-slopes[steep] / (curvature.regulariser + hinge))


def _inverse_curvatures(factor: np.ndarray, slope: TaskSlope, curvature: Curvature) -> np.ndarray:
    """A guess at the diagonal of the inverse Hessian in F, flattened."""
    squares = factor * factor
    slack = np.abs(np.diagonal(slope.slack))
    diagonal = np.outer(4 * curvature.hinge * curvature.spread, curvature.spread @ squares)
    diagonal += 2 * curvature.regulariser * squares.sum(axis=0)
    diagonal += 2 * (slack + 0.1 * slack.mean())[:, None]
    return 1 / diagonal.ravel()
