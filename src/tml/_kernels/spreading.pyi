import numpy as np

def spread(
    starts: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray,
    seeds: np.ndarray,
    trust: np.ndarray,
    n_steps: int,
) -> np.ndarray: ...
