import numpy as np

def coverage_gains(
    candidates: np.ndarray, rows: np.ndarray, row_norms: np.ndarray, covered: np.ndarray, sharpness: float
) -> np.ndarray: ...
