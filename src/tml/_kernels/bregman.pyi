import numpy as np

def project(
    metric: np.ndarray,
    differences: np.ndarray,
    signs: np.ndarray,
    duals: np.ndarray,
    inverse_bounds: np.ndarray,
    slack_weight: float,
    block: int,
) -> None: ...
