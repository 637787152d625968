"""Cloning of the learners that hold fitted sources."""

import copy
from typing import Any

from sklearn.base import BaseEstimator, clone

from tml._estimators.transactions import shallow_copy
from tml._inputs.sources import is_learner


class KeepsSources(BaseEstimator):
    """Lets fitted learners in `source_metrics` survive `clone`, which would unfit them."""

    source_metrics: Any

    def __sklearn_clone__(self) -> Any:
        twin = BaseEstimator.__sklearn_clone__(shallow_copy(self, source_metrics=None))
        sources = self.source_metrics
        if isinstance(sources, list | tuple):
            twin.source_metrics = type(sources)(map(_clone_source, sources))
        else:
            twin.source_metrics = _clone_source(sources)
        return twin


def _clone_source(source: Any) -> Any:
    return copy.deepcopy(source) if is_learner(source) else clone(source, safe=False)
