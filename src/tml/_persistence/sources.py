"""Sources as they are saved: their maps, without the rows that a fitted learner may hold."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from tml._estimators.base import Embedder
from tml._estimators.rdml import RDML
from tml._inputs.sources import inner_learner, is_learner, map_of


def as_maps(sources: Any, where: str) -> Any:
    """A source, or a list of them, such that a fit reads the same metrics from it."""
    if isinstance(sources, list | tuple):
        maps = [as_maps(source, f"{where}[{index}]") for index, source in enumerate(sources)]
        return maps if isinstance(sources, list) else tuple(maps)
    if not is_learner(sources):
        return sources
    own = inner_learner(sources)
    kept = own._bare() if isinstance(own, Embedder) and _is_public(own) else _linear_map(sources, where)
    return FrozenEstimator(kept) if isinstance(sources, FrozenEstimator) else kept


def _is_public(learner: Embedder) -> bool:
    return type(learner).__module__.startswith("tml.")


def _linear_map(source: Any, where: str) -> RDML:
    """Any other source comes back as an `RDML` that has its `components_`."""
    matrix = map_of(source, where)
    learner = RDML()
    learner.components_ = np.eye(source.n_features_in_) if matrix is None else np.ascontiguousarray(matrix.T)
    learner.n_features_in_ = learner.components_.shape[1]
    if hasattr(source, "feature_names_in_"):
        learner.feature_names_in_ = source.feature_names_in_
    return learner
