"""Release 0.2 pickled `get_metric()` as the method `distance` of this class. Nothing else uses it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tml._base.learner import point_distance
from tml._core.maps import Map


class RowMap(Map):
    embed: Callable[[np.ndarray], np.ndarray]

    def __call__(self, block: np.ndarray) -> np.ndarray:
        return self.embed(block)

    def distance(self, n_features: int, u: Any, v: Any, squared: bool = False) -> float:
        return point_distance(self, n_features, u, v, squared)
