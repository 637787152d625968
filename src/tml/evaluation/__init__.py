"""Splitters, scores and measures for comparing transfer methods."""

from tml.evaluation._discrepancy import mean_discrepancy
from tml.evaluation._folds import TargetKFold
from tml.evaluation._match_split import MatchSplit
from tml.evaluation._protocols import AdaptationSplit, FewLabelSplit
from tml.evaluation._ranking import ranking_scores
from tml.evaluation._repeats import Scores, evaluate, paired_t_test
from tml.evaluation._retrieval import retrieval_scores
from tml.evaluation._reverse import ReverseValidationScorer

__all__ = [
    "AdaptationSplit",
    "FewLabelSplit",
    "MatchSplit",
    "ReverseValidationScorer",
    "Scores",
    "TargetKFold",
    "evaluate",
    "mean_discrepancy",
    "paired_t_test",
    "ranking_scores",
    "retrieval_scores",
]
