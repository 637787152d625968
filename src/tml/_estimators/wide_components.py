"""Components of wide rows, which are held as a map of low rank and built only when they are read."""

import numpy as np

from tml._estimators.base import MetricLearner, components_of
from tml._numerics.metric import Metric, WideMap, apply_map, map_matrix


class WideMetricLearner(MetricLearner):
    """It stores either `components_` or `_wide_map`."""

    _wide_map: WideMap

    @property
    def _components(self) -> np.ndarray:
        return super()._components if "components_" in vars(self) else map_matrix(self._wide_map).T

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
        return len(self._components if "components_" in vars(self) else self._wide_map["diagonal"])

    def _embed(self, block: np.ndarray) -> np.ndarray:
        return super()._embed(block) if "components_" in vars(self) else apply_map(self._wide_map, block)


def hold(metric: Metric, n_components: int | None) -> np.ndarray | WideMap:
    """The components, or the map that stands for them."""
    if not metric.is_wide:
        return components_of(metric.whole_factor(), n_components)
    return metric.wide_map() if n_components is None else map_matrix(metric.wide_map(), n_components).T.copy()
