"""Marginalised denoising (Chen et al. 2012): E‖X − X̃M‖² = tr(XᵀX) − 2 tr(U M) + tr(M V M)."""

import numpy as np

from tml._kernels.denoise import expectations


def denoising_expectations(scatter: np.ndarray, rates: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """U = E[XᵀX̃] and V = E[X̃ᵀX̃], given XᵀX and one dropout rate, or one for each feature."""
    rates = np.ascontiguousarray(np.broadcast_to(rates, len(scatter)), dtype=np.float64)
    return expectations(np.ascontiguousarray(scatter, dtype=np.float64), rates)
