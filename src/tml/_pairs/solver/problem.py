"""The problem that RDML, TML, STML and multi-task learning share (Zhang and Yeung 2012, 1, 3, 4 and 16):

min over M_t ⪰ 0 of  Σ_t [ L_t(M_t) + ridge / 2 ‖M_t‖² + <C, M_t> ] + transfer_weight / 2 · R(M_1, …)

The loss L and the coupling R each lie above a linear function, c + <H, M>. With these in their place the
minimum is c − ‖Π₊(−H)‖² / (2 ridge): a lower bound on the optimum, which gives the duality gap of a point.
"""

from dataclasses import dataclass

import numpy as np

from tml._kernels.eigen import eigh
from tml._numerics.runtime.threads import share_out
from tml._pairs.loss.task import Task
from tml._pairs.solver.coupling import Coupling


@dataclass(frozen=True)
class Problem:
    tasks: list[Task]
    ridge: float
    coupling: Coupling | None = None
    transfer_weight: float = 0.0
    linear: np.ndarray | None = None  # C, which is PSD.
    n_threads: int = 1  # That take whole tasks.


def flat_metrics(factors: list[np.ndarray]) -> np.ndarray:
    """Each F Fᵀ as a row."""
    width = len(factors[0])
    metrics = np.empty((len(factors), width, width))
    for factor, metric in zip(factors, metrics, strict=True):
        np.dot(factor, factor.T, out=metric)
    return metrics.reshape(len(factors), -1)


@dataclass
class Smoothing:
    """How far the two kinks are rounded off, and the multipliers of R's."""

    hinge: float
    coupling: float
    shift: np.ndarray | float = 0.0


@dataclass(frozen=True)
class TaskSlope:
    """What a certificate shows about one task."""

    slack: np.ndarray  # The gradient of the smoothed objective in M; PSD at the optimum.
    wanted: np.ndarray  # A factor of Π₊(−H), whose range holds the optimum once H is right.
    curved_weight: float


@dataclass(frozen=True)
class Certificate:
    """`objective` and `bound` leave out the coupling's constant."""

    objective: float
    bound: float
    hinge_gap: float
    coupling_gap: float
    descent_gap: float  # The part of the gap that more descent on the same smoothed objective removes.
    slopes: list[TaskSlope]
    stiffness: float  # The largest curvature of the regularisers.
    next_shift: np.ndarray | float  # Per unit of coupling smoothing.


def certify(problem: Problem, factors: list[np.ndarray], smoothing: Smoothing) -> Certificate:
    width, ridge = len(factors[0]), problem.ridge
    metrics = flat_metrics(factors)
    surveys = share_out(
        lambda i: problem.tasks[i].loss.survey(factors[i], smoothing.hinge),
        range(len(factors)),
        problem.n_threads,
    )
    gradients = np.array([survey.gradient.ravel() for survey in surveys])
    objective = sum(survey.loss for survey in surveys)
    offset = sum(survey.dual for survey in surveys)
    hinge_gap = objective - offset - float(np.vdot(gradients, metrics))
    objective += ridge / 2 * float(np.vdot(metrics, metrics))
    if problem.linear is not None:
        objective += float((metrics @ problem.linear.ravel()).sum())
        gradients += problem.linear.ravel()

    coupling_gap, stiffness = 0.0, ridge
    next_shift: np.ndarray | float = 0.0
    if problem.coupling is not None:
        weight, shifted = problem.transfer_weight, metrics + smoothing.shift
        exact = problem.coupling.envelope(metrics, 0.0).value
        envelope = problem.coupling.envelope(shifted, smoothing.coupling)
        next_shift = half = envelope.half_gradient
        # R's tangent plane at the proximal point, where 2 · half is a subgradient even on the kink.
        intercept = envelope.value + float(np.vdot(half, smoothing.coupling * half - 2 * shifted))
        coupling_gap = weight / 2 * (exact - intercept - 2 * float(np.vdot(half, metrics)))
        objective += weight / 2 * exact
        offset += weight / 2 * intercept
        gradients += weight * half
        stiffness += weight * envelope.stiffness

    slopes, penalty = [], 0.0
    spectra = share_out(eigh, list(gradients.reshape(-1, width, width)), problem.n_threads)
    for gradient, metric, survey, (values, vectors) in zip(gradients, metrics, surveys, spectra, strict=True):
        negative = values < 0
        penalty += float(np.square(values[negative]).sum()) / (2 * ridge)
        slack = (gradient + ridge * metric).reshape(width, width)
        slopes.append(
            TaskSlope(slack, vectors[:, negative] * np.sqrt(-values[negative]), survey.curved_weight)
        )

    # Every term is non-negative, so a fraction of the linear function is a bound too, and early a better one.
    fraction = min(1.0, max(offset, 0.0) / (2 * penalty)) if penalty > 0 else 1.0
    return Certificate(
        objective=objective,
        bound=fraction * offset - fraction**2 * penalty,
        hinge_gap=hinge_gap,
        coupling_gap=coupling_gap,
        descent_gap=objective - (offset - penalty) - hinge_gap - coupling_gap,
        slopes=slopes,
        stiffness=stiffness,
        next_shift=next_shift,
    )
