"""The usual classifiers that `compare` sets this library beside."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid

from tml._inputs.labels import check_labels
from tml._numerics.cleaning.units import choose_units
from tml._numerics.labels.validation import places_in_class
from tml._numerics.runtime.memory import Rows, read_rows, row_blocks

_SHARES = (0.5, 0.8)  # Of each guessed class, in the rounds of self-training.
_MOST_UNLABELLED = 10_000
_MOST_TARGET_WEIGHT = 10.0


class SelfTraining(ClassifierMixin, BaseEstimator):
    """Each round adds the surest rows of each guessed class.

    scikit-learn's own takes the surest rows of any class, and so lets one class swallow the rest.
    """

    def __init__(self, classifier: Any) -> None:
        self.classifier = classifier

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> Self:
        """`y` is -1 for unlabelled rows."""
        known, pool = np.flatnonzero(y >= 0), np.flatnonzero(y < 0)
        self.fitted_ = clone(self.classifier).fit(X[known], y[known], sample_weight[known])
        for share in _SHARES if len(pool) else ():
            chances = self.fitted_.predict_proba(X[pool])
            guesses = chances.argmax(axis=1)
            is_sure = places_in_class(guesses, -chances.max(axis=1)) < share * np.bincount(guesses)[guesses]
            rows, labels = (
                np.r_[known, pool[is_sure]],
                np.r_[y[known], self.fitted_.classes_[guesses[is_sure]]],
            )
            self.fitted_ = clone(self.classifier).fit(X[rows], labels, sample_weight[rows])
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.fitted_.predict(X)


class Rival(ClassifierMixin, BaseEstimator):
    """To be fair to it, a classifier gets the units that ours get, and the target's labels weigh more."""

    def __init__(self, classifier: Any) -> None:
        self.classifier = classifier

    def fit(self, X: Rows, y: np.ndarray, sample_domain: Any = None) -> Self:
        labels = check_labels(y, X.shape[0], -1)
        in_target = np.ones(len(y), dtype=bool) if sample_domain is None else np.asarray(sample_domain) < 0
        own = labels.codes[in_target & (labels.codes >= 0)]
        rows = np.flatnonzero(np.isin(labels.codes, own)) if len(own) else labels.labelled_rows
        known = read_rows(X, rows)
        self.classes_, self.centre_ = labels.classes, known.mean(axis=0)
        self.units_ = choose_units([(known, labels.codes[rows])], np.random.default_rng(0))
        self.units_ *= np.sqrt((known / self.units_).var(axis=0).mean()) or 1.0
        if isinstance(self.classifier, SelfTraining) and len(
            pool := np.flatnonzero(in_target & (labels.codes < 0))
        ):
            rows = np.r_[rows, pool[:: -(-len(pool) // _MOST_UNLABELLED)]]
        weight = np.clip(np.sum(~in_target[rows]) / max(len(own), 1), 1, _MOST_TARGET_WEIGHT)
        weights = np.where(in_target[rows] & (labels.codes[rows] >= 0), weight, 1.0)
        arguments = () if isinstance(self.classifier, NearestCentroid) else (weights,)
        with warnings.catch_warnings(action="ignore"):  # Of constant columns, and of classes with one row.
            self.fitted_ = clone(self.classifier).fit(
                self._scaled(read_rows(X, rows)), labels.codes[rows], *arguments
            )
        return self

    def predict(self, X: Rows) -> np.ndarray:
        codes = [self.fitted_.predict(self._scaled(block)) for _, block in row_blocks(X)]
        return self.classes_[np.concatenate(codes)]

    def _scaled(self, block: np.ndarray) -> np.ndarray:
        return (block - self.centre_) / self.units_


LOGISTIC = Rival(LogisticRegression(max_iter=1000))
SELF_TRAINING = Rival(SelfTraining(LOGISTIC.classifier))
RIVALS = {"Logistic regression": LOGISTIC, "Nearest centroid": Rival(NearestCentroid())}
