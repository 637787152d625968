import numpy as np

def scratch_size(height: int, n_candidates: int, d: int) -> int: ...
def softmax_block(
    rows: np.ndarray,
    groups: np.ndarray,
    n_candidates: int,
    queries: np.ndarray,
    matches: tuple[np.ndarray, np.ndarray],
    non_matches: tuple[np.ndarray, np.ndarray],
    shape: tuple[float, float],
    tile: tuple[int, int, int],
    scratch: np.ndarray,
    gradient: np.ndarray,
) -> float: ...
