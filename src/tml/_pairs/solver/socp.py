"""The task covariance as published (Zhang and Yeung 2012, problem 10).

It maximises t subject to Ω ⪰ t Ψ, with Ψ = Σ̃ᵀΣ̃. That minimises the largest eigenvalue of Σ̃ Ω⁻¹ Σ̃ᵀ, not
its trace. With Ψ₁₁ = U Λ Uᵀ and a = (1 − ω) / K, the Schur complement turns the constraint into cones:

    f = Uᵀ (ω_m − t Ψ₁₂),    f_j² <= (a − t λ_j) h_j,    Σ h_j <= ω − t Ψ₂₂,    ‖ω_m‖² <= a ω
"""

import warnings
from importlib.util import find_spec

import numpy as np

from tml._kernels.eigen import eigh
from tml._pairs.solver.coupling import transfer_covariance

_INSTALL = "covariance_solver='socp' needs cvxpy and ECOS: pip install 'transfer-metric-learning[socp]'"


def require_socp() -> None:
    try:
        found = all(find_spec(name) for name in ("cvxpy", "ecos"))
    except (ImportError, ValueError):
        found = False
    if not found:
        raise ImportError(_INSTALL)


class CovarianceProgram:
    """The cone program for sources with the Gram matrix Ψ₁₁, built once and solved for many targets."""

    def __init__(self, source_gram: np.ndarray) -> None:
        try:
            import cvxpy as cp
            import ecos  # noqa: F401
        except ImportError as error:
            raise ImportError(_INSTALL) from error
        count = len(source_gram)
        self._values, self._vectors = eigh(source_gram)
        self._spectrum, self._cross, self._own = cp.Parameter(count), cp.Parameter(count), cp.Parameter()
        self._covariances, self._variance = cp.Variable(count), cp.Variable()
        t, h = cp.Variable(nonneg=True), cp.Variable(count)
        source_variance = (1 - self._variance) / count
        f = self._vectors.T @ (self._covariances - t * self._cross)
        room = source_variance - t * self._spectrum
        constraints = [
            cp.SOC(room + h, cp.vstack([2 * f, room - h]), axis=0),
            cp.sum(h) <= self._variance - t * self._own,
            cp.SOC(
                source_variance + self._variance,
                cp.hstack([2 * self._covariances, source_variance - self._variance]),
            ),
        ]
        self._problem = cp.Problem(cp.Maximize(t), constraints)
        self._failure = cp.SolverError

    def solve(self, cross: np.ndarray, own: float) -> np.ndarray | None:
        """Ω for Ψ₁₂ = `cross` and Ψ₂₂ = `own`, or None if the solver fails."""
        size = self._values.sum() + own  # Ω does not depend on the size of Ψ, but the solver's accuracy does.
        self._spectrum.value, self._cross.value = self._values / size, cross / size
        self._own.value = own / size
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Solution may be inaccurate")
                self._problem.solve(solver="ECOS")
        except self._failure:
            return None
        covariances, variance = self._covariances.value, self._variance.value
        if (
            self._problem.status not in ("optimal", "optimal_inaccurate")
            or covariances is None
            or variance is None
        ):
            return None
        covariance = transfer_covariance(np.asarray(covariances), np.asarray(variance).item())
        return covariance if np.isfinite(covariance).all() else None
