"""Splitters, scores and measures for comparing transfer methods."""

from tml.evaluation._discrepancy import mean_discrepancy
from tml.evaluation._folds import TargetKFold
from tml.evaluation._protocols import AdaptationSplit, FewLabelSplit
from tml.evaluation._repeats import Scores, evaluate, paired_t_test
from tml.evaluation._retrieval import retrieval_scores
from tml.evaluation._reverse import ReverseValidationScorer

__all__ = [
    "AdaptationSplit",
    "FewLabelSplit",
    "ReverseValidationScorer",
    "Scores",
    "TargetKFold",
    "evaluate",
    "mean_discrepancy",
    "paired_t_test",
    "retrieval_scores",
]
