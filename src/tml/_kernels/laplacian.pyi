import numpy as np

def laplacian_rows(
    starts: np.ndarray, neighbors: np.ndarray, weights: np.ndarray, X: np.ndarray, first: int, out: np.ndarray
) -> None: ...
