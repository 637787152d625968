"""Transfer metric learning for nearest-neighbour classification and retrieval."""

from tml._estimators.graph import local_scaling_graph
from tml._estimators.knn import MetricKNN

__all__ = [
    "MetricKNN",
    "local_scaling_graph",
]
