"""What the two classifiers share: a learner inside, skada's arguments, and `score`."""

from typing import Annotated, Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from tml._base.any_learner import expects_unlabelled, is_adapter, maps_of, own_step, tasks_of
from tml._base.model import Model, reads_one_state
from tml._core.fit import Data, Labels, rows_by_task
from tml._inputs.features import check_frame
from tml._inputs.fields import Report
from tml._inputs.labels import (
    check_domain,
    check_query_domain,
    check_sample_weight,
    label_array,
    read_like_classes,
)
from tml._inputs.markers import Hints
from tml._inputs.parameters import NONE, Rule, check_parameters
from tml._inputs.sources import has_tasks
from tml._numerics.cleaning.compaction import compact_lazily
from tml._numerics.runtime.dask_tasks import is_dask
from tml._numerics.runtime.memory import read_rows

SKADA_REQUESTS = {"sample_domain": True, "allow_source": True}


def _is_transformer(learner: Any) -> bool:
    return hasattr(learner, "fit") and hasattr(learner, "transform") and not isinstance(learner, type)


LEARNER = Rule(_is_transformer, "an estimator with fit and transform, such as RDML(),") | NONE


class Classifier(ClassifierMixin, Model):
    """Subclasses give `fit` and `predict`."""

    learner_: Any
    classes_: Annotated[np.ndarray, "label[*]"]
    # As the fit decided, or None if it met no -1. Earlier releases took it for a marker unless in `classes_`.
    _minus_one_is_class: Report[bool | None] = False

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sample_domain": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = SKADA_REQUESTS
    __metadata_request__predict_proba: ClassVar[dict[str, bool]] = SKADA_REQUESTS
    __metadata_request__score: ClassVar[dict[str, bool]] = SKADA_REQUESTS

    @reads_one_state
    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sample_domain: Any = None,
        allow_source: bool = True,
    ) -> float:
        """Accuracy over the labelled rows of y.

        Parameters
        ----------
        X, sample_domain, allow_source
            As in `predict`.
        y : array-like of shape (n_queries,)
            True labels. Unlabelled rows are left out.
        sample_weight : array-like of shape (n_queries,), default=None
            The weight of each row.

        Returns
        -------
        accuracy : float
        """
        predicted = self.predict(X, sample_domain)
        labels = self._read_like_fit(y, len(predicted), sample_domain)
        rows = labels.labelled_rows
        if len(rows) == 0:
            raise ValueError("y has no labelled row to score.")
        if sample_weight is not None:
            sample_weight = check_sample_weight(sample_weight, len(predicted), rows)
        return float(np.average(labels.of(rows) == predicted[rows], weights=sample_weight))

    def _read(self, X: Any, y: Any, sample_domain: Any, *, unlabelled: bool = False) -> Data:
        """Check the arguments of `fit`. With `unlabelled`, y is not read."""
        X, frame = check_frame(self, X, reset=True)
        n_rows = X.shape[0]
        y = np.full(n_rows, np.nan) if unlabelled else label_array(y, n_rows, warn_on_column=True)
        return Data(X, frame, None if sample_domain is None else check_domain(sample_domain, n_rows), X, y)

    def _read_queries(self, X: Any, sample_domain: Any) -> tuple[Data, list[tuple[Any, np.ndarray]]]:
        """The checked queries, and each task's map with its rows."""
        check_is_fitted(self)
        check_parameters(self)
        X, frame = check_frame(self, X, reset=False)
        domain = None if sample_domain is None else check_query_domain(sample_domain, X.shape[0])
        if is_dask(X) and domain is not None and is_adapter(self.learner_):
            X = read_rows(X)  # On a worker, a chunk would not know its domains.
        data = Data(X, frame, domain, compact_lazily(X, self._compaction))
        tasks = rows_by_task(tasks_of(self.learner_), domain, X.shape[0])
        return data, list(zip(maps_of(self.learner_, data), tasks, strict=True))

    def _read_like_fit(self, y: Any, n_rows: int, sample_domain: Any = None) -> Labels:
        domain = None if sample_domain is None else check_query_domain(sample_domain, n_rows)
        hints = Hints(
            domain, expects_unlabelled(self.learner_), self.classes_.tolist(), self._minus_one_is_class
        )
        return read_like_classes(y, n_rows, (own_step(self.learner_) or self).unlabeled, hints)

    def _check_tasks(self, n_tasks: int) -> None:
        learner = self.learner_
        if getattr(learner, "n_features_in_", self.n_features_in_) != self.n_features_in_:
            raise ValueError(f"learner_ has {learner.n_features_in_} features, unlike the model.")
        if n_tasks != (len(learner.tasks_) if has_tasks(learner) else 1):
            raise ValueError("the reference rows do not match the learner's tasks.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
