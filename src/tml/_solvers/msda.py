"""Marginalised stacked denoising autoencoders (Chen, Xu, Weinberger and Sha 2012).

    each layer:  min over W of  E‖H − [H̃, 1] W‖² + λ ‖W‖²,    then H ← tanh([H, 1] W)

H̃ is H with each entry zeroed with probability p. The constant is neither corrupted nor penalised.
"""

import numpy as np
import scipy.linalg

from tml._numerics.denoising import denoising_expectations


def denoising_layers(X: np.ndarray, corruption: float, ridge: float, n_layers: int) -> np.ndarray:
    """The layers' W, stacked (n_layers x (d + 1) x d), each with its bias last. λ is `ridge` times n."""
    n, d = X.shape
    layers, rates = np.empty((n_layers, d + 1, d)), np.append(np.full(d, corruption), 0.0)
    for index, layer in enumerate(layers):
        inputs = np.column_stack([X, np.ones(n)])
        cross, corrupted = denoising_expectations(inputs.T @ inputs / n, rates)
        corrupted[np.diag_indices(d)] += ridge
        layer[:] = scipy.linalg.cho_solve(scipy.linalg.cho_factor(corrupted, overwrite_a=True), cross[:d].T)
        if index + 1 < n_layers:
            X = apply_layer(X, layer)
    return layers


def apply_layer(X: np.ndarray, layer: np.ndarray) -> np.ndarray:
    return np.tanh(X @ layer[:-1] + layer[-1])
