import numpy as np
from typing_extensions import disjoint_base

@disjoint_base
class Block:
    def __init__(
        self,
        rows: np.ndarray,
        start: int,
        codes: np.ndarray | None,
        distances: np.ndarray | None,
        indices: np.ndarray | None,
    ) -> None: ...

def search(
    queries: Block,
    references: Block,
    centre: np.ndarray,
    scale: float,
    exclude_self: bool,
    single: bool,
    tiles: tuple[int, int, int, int, bool],
) -> None: ...
def offer_listed(
    queries: Block,
    rows: np.ndarray,
    candidates: np.ndarray,
    references: np.ndarray,
    next_copy: np.ndarray,
    exclude_self: bool,
) -> None: ...
def sort_lists(distances: np.ndarray, indices: np.ndarray) -> None: ...
