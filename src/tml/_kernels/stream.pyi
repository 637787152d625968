from typing import Any

import numpy as np

def pair_differences(table: np.ndarray, pairs: np.ndarray) -> np.ndarray: ...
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
    thinning: int,
    own_gemm: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
