"""Distances between pairs in either form, and the decision whether a pair is similar."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.utils import ClassifierTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from tml._base.learner import MetricLearner
from tml._base.model import reads_one_state, shallow_copy
from tml._classify.thresholds import best_threshold, require_both_kinds
from tml._inputs.features import feature_names
from tml._inputs.pairs import check_criterion, check_pair_labels, check_pairs
from tml._inputs.parameters import NON_NEGATIVE
from tml._numerics.cleaning.compaction import compact_lazily
from tml._numerics.runtime.memory import block_slices
from tml._numerics.runtime.messages import warn

# A learner that takes either rows or pairs has no threshold once it has been fitted to rows.
_for_pairs = available_if(lambda model: model._takes_pairs() or not hasattr(model, "n_features_in_"))


class PairVerifier(MetricLearner):
    """Subclasses give `preprocessor`, `classes_` and `_default_threshold`."""

    _calibrated_threshold: float | None

    @property
    def threshold_(self) -> float:
        """The distance, not squared, below which `predict` calls a pair similar."""
        check_is_fitted(self)
        threshold = vars(self).get("_calibrated_threshold")
        return self._default_threshold() if threshold is None else threshold

    @reads_one_state
    def pair_distance(self, pairs: Any) -> np.ndarray:
        """The learned distance, not squared, within each pair of points or of indices."""
        check_is_fitted(self)
        self._check_table_names()
        batch = check_pairs(pairs, self.preprocessor, self.n_features_in_)
        batch = replace(batch, table=compact_lazily(batch.table, self._compaction))
        distances, matrix = np.empty(len(batch)), self._map.matrix()
        for where in block_slices(len(batch), self._width):
            distances[where] = np.linalg.norm(batch[where].differences() @ matrix, axis=1)
        return distances

    @_for_pairs
    @reads_one_state
    def decision_function(self, X: Any) -> np.ndarray:
        """`threshold_` less the distance within each pair of X: positive for pairs predicted similar."""
        return self.threshold_ - self.pair_distance(X)

    @_for_pairs
    @reads_one_state
    def predict(self, X: Any) -> np.ndarray:
        """Whether each pair of X is similar, in the coding of the labels that were fitted."""
        similar = self.decision_function(X) > 0
        return self.classes_[similar.astype(np.intp)]

    @_for_pairs
    def score(self, X: Any, y: Any) -> float:
        """The area under the ROC curve for the pairs X and their labels y."""
        distances, similar = self._labelled_distances(X, y)
        require_both_kinds(similar, "The area under the ROC curve")
        return float(roc_auc_score(similar, -distances))

    @_for_pairs
    def calibrate_threshold(
        self, X: Any, y: Any, strategy: str = "accuracy", min_rate: float | None = None, beta: float = 1.0
    ) -> Self:
        """Set `threshold_` from labelled pairs, best ones that were not learned from.

        The threshold then stays until the next `fit` or calibration, however the metric changes.

        Parameters
        ----------
        X : array of shape (n_pairs, 2, n_features) or (n_pairs, 2)
            Pairs of points or of indices.
        y : array of shape (n_pairs,)
            1 or True for similar pairs; -1, 0 or False for the others.
        strategy : {"accuracy", "f_beta", "max_tpr", "max_tnr"}, default="accuracy"
            What to maximise. "max_tpr" accepts the most similar pairs while it rejects at least `min_rate`
            of the dissimilar ones. "max_tnr" rejects the most while it accepts at least `min_rate`.
        min_rate : float, default=None
            The guaranteed rate of "max_tpr" and "max_tnr", from 0 to 1.
        beta : float, default=1.0
            The weight of recall in "f_beta".
        """
        check_criterion(strategy, min_rate, beta)
        distances, similar = self._labelled_distances(X, y)
        self._calibrated_threshold = best_threshold(distances, similar, strategy, min_rate, beta)
        return self

    @_for_pairs
    def set_threshold(self, threshold: float) -> Self:
        """Set `threshold_`, a distance that is not squared. It stays until the next `fit` or calibration."""
        check_is_fitted(self)
        NON_NEGATIVE.check("threshold", threshold)
        self._calibrated_threshold = float(threshold)
        return self

    def _labelled_distances(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        distances = self.pair_distance(X)
        return distances, check_pair_labels(y, len(distances), None)[0] > 0

    def _table_names(self) -> np.ndarray | None:
        return feature_names(self.preprocessor)

    def _check_table_names(self) -> None:
        names, fitted = self._table_names(), getattr(self, "feature_names_in_", None)
        if names is not None and fitted is not None and list(names) != list(fitted):
            raise ValueError("preprocessor's feature names, or their order, differ from those seen in fit.")

    def _check_parameters_fit(self) -> None:
        super()._check_parameters_fit()
        if self.preprocessor is not None and not callable(self.preprocessor):
            check_pairs(np.empty((0, 2), np.int64), self.preprocessor, self.n_features_in_)

    def _to_save(self, resumable: bool) -> Self:
        table = self.preprocessor if resumable else None
        if callable(table) or isinstance(table, np.memmap):
            kind = "a callable" if callable(table) else "a memory map"
            warn(
                f"{type(self).__name__}.preprocessor is {kind}, and is not saved. After loading, call "
                "set_params(preprocessor=...) before passing index pairs."
            )
            table = None
        return shallow_copy(self, preprocessor=table)

    def _takes_pairs(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self._takes_pairs():
            tags.input_tags.two_d_array = tags.input_tags.sparse = False
            tags.input_tags.three_d_array = True
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(multi_class=False)
        return tags
