"""How far each source agrees with what the target's labels say on their own."""

import numpy as np


def source_relevance(target: np.ndarray, sources: list[np.ndarray], n_features: int) -> np.ndarray:
    """The cosine between the target's metric and each source's, once the identity is projected out of both.

    All PSD matrices lean towards the identity, so plain cosines are high even between unrelated metrics.
    The arguments are factors.
    """

    def inner(first: np.ndarray, second: np.ndarray) -> float:
        cross = first.T @ second
        return float(np.vdot(cross, cross) - np.vdot(first, first) * np.vdot(second, second) / n_features)

    target, *sources = (factor / (np.linalg.norm(factor) or 1.0) for factor in [target, *sources])
    own = inner(target, target)
    sizes = np.array([own * inner(source, source) for source in sources])
    products = np.array([inner(target, source) for source in sources])
    # A multiple of the identity has no direction left, and so no relevance.
    informative = sizes > 1e-12 * abs(own) + 1e-24
    return np.where(informative, products / np.sqrt(np.where(informative, sizes, 1.0)), 0.0).clip(-1, 1)
