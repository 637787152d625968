from typing import Any

import numpy as np
from typing_extensions import disjoint_base

@disjoint_base
class SparseRows:
    def __init__(self, matrix: Any) -> None: ...

def search(
    queries: SparseRows,
    first: int,
    references: SparseRows,
    transposed: SparseRows,
    exclude_self: bool,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None: ...
