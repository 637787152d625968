"""The metric step of RTML (Ding and Fu 2017, problem 9), for fixed pseudo-labels:

    min over M ⪰ 0 of  tr(Φ M) + α (tr S − 2 tr(U M) + tr(M V M)) + λ Σ_{i>r} σ_i(M)²

Φ is the penalty, and the second term the expected denoising loss of equation 7. A metric is held as its
factor: orthogonal columns, by falling length.
"""

from functools import cached_property

import numpy as np

from tml._kernels.eigen import eigh
from tml._numerics.linalg.psd import psd_factor
from tml._rtml.sample import Moments

_NULL_VARIANCE = 1e-14


class MetricProblem:
    def __init__(self, moments: Moments, denoise_weight: float, rank_weight: float, rank: int) -> None:
        self.denoise_weight, self.rank_weight, self.rank = denoise_weight, rank_weight, rank
        self.energy, self.corrupted = moments.energy, moments.corrupted
        self.cross = moments.cross + moments.cross.T

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """V's eigenvalues and eigenvectors, less its null space, and the sums of all pairs of eigenvalues."""
        values, vectors = eigh(self.corrupted)
        keep = values > _NULL_VARIANCE * values[-1]
        values = values[keep]
        return values, np.ascontiguousarray(vectors[:, keep]), values[:, None] + values

    def closed_form(self, penalty: np.ndarray, floor: float = 0.0) -> np.ndarray:
        """Solve V M + M V = U + Uᵀ − Φ/α, and keep the r largest positive eigenvalues.

        This projects the unconstrained minimiser. Eigenvalues below a positive `floor` are raised toward it.
        """
        _, frame, sums = self._spectrum
        values, vectors = eigh(frame.T @ (self.cross - penalty / self.denoise_weight) @ frame / sums)
        # Raised values keep their order, or their directions would be arbitrary.
        values = np.where(values >= floor, values, floor / (1 + floor - np.minimum(values, floor)))
        keep = np.flatnonzero(values > 0)[::-1][: self.rank]
        return frame @ (vectors[:, keep] * np.sqrt(values[keep]))

    def unadapted(self, n_components: int | None) -> np.ndarray:
        """Euclidean distance, within the directions of most variance if there is room for only a few."""
        if n_components is None:
            return np.eye(len(self.cross))
        return self.principal_axes()[:, :n_components]

    def principal_axes(self) -> np.ndarray:
        """A factor of the identity, with the least variance in the last columns, which λ shrinks."""
        return eigh(self.cross)[1][:, ::-1]

    def gradient_step(self, factor: np.ndarray, penalty: np.ndarray, length: float | None) -> np.ndarray:
        """The step of equation 11. With no `length` it is 1 / Lipschitz constant, and cannot go uphill.

        The gradient is that of problem 10. Equation 12 prints its denoising part with the wrong sign.
        """
        head, tail = factor[:, : self.rank], factor[:, self.rank :]
        # ΓΓᵀM and MΓΓᵀ both equal the part of M past its r leading eigenvalues.
        beyond_rank = tail @ tail.T
        metric = head @ head.T + beyond_rank
        product = metric @ self.corrupted
        gradient = (
            penalty
            + self.denoise_weight * (product + product.T - self.cross)
            + 2 * self.rank_weight * beyond_rank
        )
        if length is not None:
            return psd_factor(metric - length * gradient)
        curvature = 2 * (self.denoise_weight * self._spectrum[0].max(initial=0.0) + self.rank_weight)
        return psd_factor(metric - gradient / curvature) if curvature > 0 else factor

    def objective(self, factor: np.ndarray, penalty: np.ndarray) -> float:
        values = np.einsum("ij,ij->j", factor, factor)
        linear = np.vdot((penalty - self.denoise_weight * self.cross) @ factor, factor)
        quadratic = np.einsum("ij,ij->j", self.corrupted @ factor, factor) @ values
        tail = values[self.rank :]
        return float(
            linear + self.denoise_weight * (self.energy + quadratic) + self.rank_weight * tail @ tail
        )
