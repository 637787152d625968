"""The factor F of M = F Fᵀ between rounds of descent: its rank, and the curvature along each entry."""

from dataclasses import dataclass

import numpy as np

from tml._kernels.eigen import eigh
from tml._pairs.solver.certificate import TaskSlope

_FADED = 1e-3
_VANISHED = 1e-14


@dataclass(frozen=True)
class Curvature:
    """The Hessian in M is taken to be hinge · (A ⊗ A) + regulariser · I, with A = diag(spread)."""

    hinge: float
    regulariser: float
    spread: np.ndarray


def revise_rank(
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


def inverse_curvatures(factor: np.ndarray, slope: TaskSlope, curvature: Curvature) -> np.ndarray:
    """A guess at the diagonal of the inverse Hessian in F, flattened."""
    squares = factor * factor
    slack = np.abs(np.diagonal(slope.slack))
    diagonal = np.outer(4 * curvature.hinge * curvature.spread, curvature.spread @ squares)
    diagonal += 2 * curvature.regulariser * squares.sum(axis=0)
    diagonal += 2 * (slack + 0.1 * slack.mean())[:, None]
    return 1 / diagonal.ravel()
