import numpy as np

def scratch_size(height: int, n_candidates: int, d: int) -> int: ...
def softmax_block(
    rows: np.ndarray,
    ids: np.ndarray,
    n_candidates: int,
    first_query: int,
    lists: tuple[np.ndarray, np.ndarray, np.ndarray],
    shape: tuple[float, float],
    moves_documents: bool,
    tile: tuple[int, int, int],
    scratch: np.ndarray,
    gradient: np.ndarray,
) -> float: ...
