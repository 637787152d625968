"""Transfer metric learning for nearest-neighbour classification and retrieval."""

from tml import baselines, datasets, evaluation, plot
from tml._compare.entry import compare
from tml._estimators.classifier import MetricClassifier
from tml._estimators.knn import MetricKNN
from tml._estimators.multitask import MultiTaskMetric
from tml._estimators.online_tml import OnlineTML
from tml._estimators.ranking_tml import RankingTML
from tml._estimators.rdml import RDML
from tml._estimators.rtml import RTML
from tml._estimators.search_adapter import SearchAdapter
from tml._estimators.stml import STML
from tml._estimators.tml import TML
from tml._functions import draw_pairs, local_scaling_graph, pair_hinge_loss, suggest_rows
from tml._persistence import load, save

__all__ = [
    "RDML",
    "RTML",
    "STML",
    "TML",
    "MetricClassifier",
    "MetricKNN",
    "MultiTaskMetric",
    "OnlineTML",
    "RankingTML",
    "SearchAdapter",
    "baselines",
    "compare",
    "datasets",
    "draw_pairs",
    "evaluation",
    "load",
    "local_scaling_graph",
    "pair_hinge_loss",
    "plot",
    "save",
    "suggest_rows",
]
