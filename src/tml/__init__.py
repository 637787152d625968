"""Transfer metric learning for nearest-neighbour classification and retrieval."""

from tml._estimators.knn import MetricKNN

__all__ = [
    "MetricKNN",
]
