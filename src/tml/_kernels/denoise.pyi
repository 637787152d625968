import numpy as np

def expectations(scatter: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
def projected_expectations(
    coordinates: np.ndarray,
    kept: np.ndarray | None,
    basis: np.ndarray,
    rates: np.ndarray,
    squares: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]: ...
