import numpy as np

def lbfgs_direction(
    gradient: np.ndarray,
    scaling: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    curvatures: np.ndarray,
    slots: list[int],
) -> np.ndarray: ...
def private_share(energies: np.ndarray, overlaps: np.ndarray, prior: float, smoothing: float) -> float: ...
