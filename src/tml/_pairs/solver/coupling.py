"""The term that ties tasks together: R = min over Ω of tr(Σ̃ Ω⁻¹ Σ̃ᵀ), with tr Ω = 1.

R has a kink wherever Ω is singular, and optima often lie there. Each class gives its Moreau envelope
R_δ(s) = min over z of R(z) + ‖s − z‖² / δ, which is smooth, lies below R, and equals R at δ = 0.
Metrics arrive flattened, one a row.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tml._kernels.coupling import SourceEnvelope
from tml._kernels.eigen import eigh

_EPSILON = float(np.finfo(np.float64).eps)
_LEAST_EIGENVALUE = 1e-6


@dataclass(frozen=True)
class Envelope:
    """R_δ less the coupling's `constant`, half its gradient, and half its largest curvature."""

    value: float
    half_gradient: np.ndarray
    stiffness: float


class Coupling(Protocol):
    constant: float

    def envelope(self, metrics: np.ndarray, smoothing: float) -> Envelope: ...

    def covariance(self, metrics: np.ndarray) -> np.ndarray:
        """The Ω that attains R."""


class SourceCoupling:
    """One target and K fixed sources, Ω = [[a I, ω_m], [ω_mᵀ, ω]] (Zhang and Yeung, problem 8).

    With T = ‖S‖², R = min over t in [0, 1) and β of T (K + ‖β‖²) / (1 − t) + ‖s − S β‖² / t.
    """

    def __init__(self, sources: np.ndarray) -> None:
        self.sources, self.n_sources = sources, len(sources)
        self.gram = sources @ sources.T
        values, vectors = eigh(self.gram)
        independent = values > values[-1] * 100 * _EPSILON
        self.total = float(np.trace(self.gram))
        self.constant = self.total * self.n_sources
        # Coordinates in the orthonormal basis become weights on the sources through `mixing`.
        self.mixing = vectors[:, independent] / np.sqrt(values[independent])
        self.basis = self.mixing.T @ sources
        self.overlaps = np.append(values[independent] / self.total, 0.0)

    def smoothed(self, smoothing: float) -> SourceEnvelope:
        return SourceEnvelope(self.basis, self.overlaps, self.constant, smoothing)

    def envelope(self, metrics: np.ndarray, smoothing: float) -> Envelope:
        smoothed = self.smoothed(smoothing)
        value, half_gradient = smoothed(metrics[0])
        return Envelope(value, half_gradient[None], smoothed.stiffness)

    def covariance(self, metrics: np.ndarray) -> np.ndarray:
        exact = self.smoothed(0.0)
        exact(metrics[0])
        share, inside = exact.share, self.basis @ metrics[0]
        explained = (1 - share) * self.overlaps[:-1]
        weights = self.mixing @ (inside * explained / (explained + share))
        variance = (1 - share) / (self.n_sources + weights @ weights)
        return transfer_covariance(variance * weights, 1 - self.n_sources * variance)

    def cone_covariance(self, metrics: np.ndarray) -> np.ndarray:
        """The solution of the paper's cone program (problem 10): the largest t with Ω ⪰ t Σ̃ᵀΣ̃.

        With Ψ = Σ̃ᵀΣ̃, that needs a ≥ t λ_max(Ψ₁₁) and ω ≥ t Ψ₂₂. At the largest t both are tight, which
        leaves ω_m = t Ψ₁₂. It minimises the largest eigenvalue of Σ̃ Ω⁻¹ Σ̃ᵀ, and not the trace.
        """
        own = float(metrics[0] @ metrics[0])
        t = 1 / (self.n_sources * self.overlaps.max() * self.total + own)
        return transfer_covariance(t * (self.sources @ metrics[0]), t * own)


def invertible(covariance: np.ndarray) -> np.ndarray:
    """Ω, mixed with a trace of the identity if it is singular."""
    lacking = max(0.0, _LEAST_EIGENVALUE - np.linalg.eigvalsh(covariance)[0])
    return (covariance + lacking * np.eye(len(covariance))) / (1 + lacking * len(covariance))


def transfer_covariance(cross: np.ndarray, target_variance: float) -> np.ndarray:
    """The Ω of trace 1 with covariances `cross` between the sources and the target, which comes last."""
    covariance = np.eye(len(cross) + 1) * (1 - target_variance) / len(cross)
    covariance[-1, :-1] = covariance[:-1, -1] = cross
    covariance[-1, -1] = target_variance
    return covariance


class JointCoupling:
    """Several free metrics and a free Ω (problem 3): R is the squared nuclear norm of Σ̃."""

    constant = 0.0

    def envelope(self, metrics: np.ndarray, smoothing: float) -> Envelope:
        rotated, rotation, singular = _singular_directions(metrics)
        # Ω's eigenvalues are σ / level − δ where that is positive, and they sum to 1.
        level = (np.cumsum(singular[::-1]) / (1 + smoothing * np.arange(1, len(singular) + 1))).max()
        stiffness = 1 / np.maximum(singular / (level or 1.0), smoothing + 1e-100)
        return Envelope(
            float(singular**2 @ stiffness), (rotation * stiffness) @ rotated, float(stiffness.max())
        )

    def covariance(self, metrics: np.ndarray) -> np.ndarray:
        _, rotation, singular = _singular_directions(metrics)
        if not singular.any():
            return np.eye(len(metrics)) / len(metrics)
        root = rotation * np.sqrt(singular / singular.sum())
        return root @ root.T


def _singular_directions(metrics: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    _, rotation = eigh(metrics @ metrics.T)
    rotated = rotation.T @ metrics
    # Row lengths keep the small singular values, which the Gram matrix rounds away.
    singular = np.sqrt(np.einsum("ij,ij->i", rotated, rotated))
    order = np.argsort(singular)
    return rotated[order], rotation[:, order], singular[order]


def correlations(covariance: np.ndarray) -> np.ndarray:
    """The correlation matrix of Ω. A task of no variance is correlated with itself alone."""
    deviations = np.sqrt(np.maximum(np.diagonal(covariance), 1e-300))
    matrix = (covariance / np.outer(deviations, deviations)).clip(-1, 1)
    np.fill_diagonal(matrix, 1.0)
    return matrix
