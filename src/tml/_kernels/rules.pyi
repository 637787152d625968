import numpy as np

def minima_and_sums(
    queries: np.ndarray,
    references: np.ndarray,
    reference_norms: np.ndarray,
    codes: np.ndarray,
    n_classes: int,
    coefficients: np.ndarray,
    falloff: float,
    tiles: tuple[int, int, int, int, bool],
) -> tuple[np.ndarray, np.ndarray]: ...
