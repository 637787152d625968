"""Transfer metric learning for nearest-neighbour classification and retrieval."""

from tml._estimators.graph import local_scaling_graph
from tml._estimators.hinge_loss import pair_hinge_loss
from tml._estimators.knn import MetricKNN
from tml._estimators.multitask import MultiTaskMetric
from tml._estimators.online_tml import OnlineTML
from tml._estimators.pair_drawing import draw_pairs
from tml._estimators.rdml import RDML
from tml._estimators.rtml import RTML
from tml._estimators.stml import STML
from tml._estimators.tml import TML
from tml._persistence import load, save

__all__ = [
    "RDML",
    "RTML",
    "STML",
    "TML",
    "MetricKNN",
    "MultiTaskMetric",
    "OnlineTML",
    "draw_pairs",
    "load",
    "local_scaling_graph",
    "pair_hinge_loss",
    "save",
]
