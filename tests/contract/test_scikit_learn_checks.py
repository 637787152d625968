"""scikit-learn's own checks, on every public estimator."""

import inspect

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import estimator_checks
from sklearn.utils.validation import check_is_fitted

import tml
import tml.baselines
from tests.contract.subjects import ALL, FIT_ON_ROWS
from tml._base.pair_verifier import PairVerifier


def test_every_public_estimator_is_in_the_suite():
    public = [getattr(module, name) for module in (tml, tml.baselines) for name in module.__all__]
    estimators = {cls for cls in public if inspect.isclass(cls) and issubclass(cls, BaseEstimator)}
    # SearchAdapter takes two tables, so test_two_tables.py holds its share of the contract.
    assert estimators == {subject.cls for subject in ALL} | {tml.SearchAdapter}


# No check is expected to fail. They pass no target row, of which the adapting learners rightly warn.
@pytest.mark.filterwarnings("ignore:.*fits without adapting")
@estimator_checks.parametrize_with_checks([subject.cls() for subject in FIT_ON_ROWS])
def test_check(estimator, check):
    check(estimator)


class InPairForm:
    """scikit-learn's checks feed rows to every method. This turns them into pairs, and checks nothing itself.

    `fit` gives the rows as the `preprocessor`, and pairs each with three others. The methods that verify
    pairs get each row paired with its own reverse.
    """

    def fit(self, X, y):
        return self._from_rows(super().fit, X, y)

    def partial_fit(self, X, y):
        return self._from_rows(super().partial_fit, X, y)

    def _from_rows(self, method, X, y):
        rows = np.arange(np.shape(X if hasattr(X, "shape") else np.asarray(X))[0])
        pairs = np.vstack([np.column_stack([rows, np.roll(rows, step)]) for step in (1, 2, 3)])
        signs = None if y is None else np.where(np.equal(*np.asarray(y)[pairs.T]), 1, -1)
        self.preprocessor = X
        try:
            return method(pairs, signs)
        finally:
            self.preprocessor = None

    def fit_transform(self, X, y):
        return self.fit(X, y).transform(X)

    def pair_distance(self, X):
        check_is_fitted(self)
        if self.preprocessor is not None:  # Within `fit`.
            return super().pair_distance(X)
        rows = X.toarray() if sp.issparse(X) else np.asarray(X)
        return super().pair_distance(np.stack([rows, rows[..., ::-1]], axis=-2))

    def score(self, X, y):
        return super().score(X, np.where(np.asarray(y) == np.asarray(y)[0], 1, -1))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = True
        tags.input_tags.three_d_array = False
        tags.estimator_type = tags.classifier_tags = None  # Its two classes are of pairs, and not those of y.
        return tags


class OnlineTMLOnPairs(InPairForm, tml.OnlineTML):
    pass


class RankingTMLOnPairs(InPairForm, tml.RankingTML):
    # Rows of three columns would be taken for triplets.
    decision_function, predict = PairVerifier.decision_function, PairVerifier.predict


class ITMLOnPairs(InPairForm, tml.baselines.ITML):
    partial_fit = property()  # It has none.


@pytest.mark.filterwarnings("ignore:y has only one class", "ignore:X holds no match")
@estimator_checks.parametrize_with_checks([OnlineTMLOnPairs(), RankingTMLOnPairs(), ITMLOnPairs()])
def test_check_in_pair_form(estimator, check):
    check(estimator)
