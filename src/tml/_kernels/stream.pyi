from typing import Any

import numpy as np

def fold(metric: np.ndarray, dtype: Any) -> np.ndarray: ...
def scatter_pass(
    table: np.ndarray,
    pairs: np.ndarray,
    signs: np.ndarray,
    factor: float,
    folded: np.ndarray,
    reach: float,
    stride: int,
    cap: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
