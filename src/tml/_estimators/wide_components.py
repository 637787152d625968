"""Components of wide rows, which are held as a map of low rank and built only when they are read."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tml._estimators.base import MetricLearner, components_of
from tml._numerics.metric import Metric, WideMap, apply_map, map_matrix


class BuiltUnlessStored:
    """Like a property, except that an attribute of the same name comes first."""

    def __init__(self, build: Callable[[Any], np.ndarray]) -> None:
        self._build = build

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        return self if owner is None else self._build(owner)


class WideMetricLearner(MetricLearner):
    """It stores either `components_` or `_wide_map`."""

    _wide_map: WideMap

    def _built_components(self) -> np.ndarray:
        check_is_fitted(self)
        return map_matrix(self._wide_map).T

    components_ = BuiltUnlessStored(_built_components)

    def _store_metric(self, metric: Metric) -> None:
        self._hold(hold(metric, self.n_components))

    def _hold(self, held: np.ndarray | WideMap) -> None:
        for name in ("components_", "_wide_map"):
            self.__dict__.pop(name, None)
        self.__dict__["_wide_map" if isinstance(held, dict) else "components_"] = held

    def _absent_fields(self) -> set[str]:
        return {"components_" if "_wide_map" in vars(self) else "_wide_map"}

    @property
    def _n_features_out(self) -> int:
        return len(self.components_ if "components_" in vars(self) else self._wide_map["diagonal"])

    def _embed(self, block: np.ndarray) -> np.ndarray:
        return super()._embed(block) if "components_" in vars(self) else apply_map(self._wide_map, block)


def hold(metric: Metric, n_components: int | None) -> np.ndarray | WideMap:
    """The components, or the map that stands for them."""
    if not metric.is_wide:
        return components_of(metric.whole_factor(), n_components)
    return metric.wide_map() if n_components is None else map_matrix(metric.wide_map(), n_components).T.copy()
