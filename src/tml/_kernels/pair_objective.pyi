from collections.abc import Callable
from typing import Any

import numpy as np
from typing_extensions import disjoint_base

from tml._kernels.descent import Objective

@disjoint_base
class PairObjective(Objective):
    def __init__(
        self,
        rows: tuple[np.ndarray, bool, bool],
        pairs: tuple[np.ndarray, ...],
        state: np.ndarray,
        hinge: tuple[float, float],
        ridge: float,
        rank: int,
        n_parts: list[int],
        share: Callable[..., Any] | None,
        poll: Callable[[], None],
    ) -> None: ...
    def work(self, phase: int, part: int) -> None: ...
