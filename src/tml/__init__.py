"""Transfer metric learning for nearest-neighbour classification and retrieval."""

from tml._estimators.graph import local_scaling_graph
from tml._estimators.knn import MetricKNN
from tml._estimators.multitask import MultiTaskMetric
from tml._estimators.rdml import RDML
from tml._estimators.stml import STML
from tml._estimators.tml import TML

__all__ = [
    "RDML",
    "STML",
    "TML",
    "MetricKNN",
    "MultiTaskMetric",
    "local_scaling_graph",
]
