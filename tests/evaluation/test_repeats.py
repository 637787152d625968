import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from tml.evaluation import AdaptationSplit, FewLabelSplit, Scores, evaluate, paired_t_test


class Memoriser(ClassifierMixin, BaseEstimator):
    """Right exactly on the rows whose labels it was shown."""

    def fit(self, X, y, sample_domain=None):
        self.seen_ = {row[0]: label for row, label in zip(X, y, strict=True) if label is not None}
        return self

    def predict(self, X):
        return np.array([self.seen_.get(row[0], 99) for row in X])


@pytest.mark.parametrize("cv", [AdaptationSplit(), FewLabelSplit(share=0.5, transductive=True)])
def test_labels_of_scored_rows_never_reach_fit(cv):
    X, y, domain = np.arange(40.0)[:, None], np.arange(40) % 2, np.repeat([0, -1], 20)
    assert Memoriser().fit(X, y).score(X, y) == 1
    assert evaluate(Memoriser(), X, y, domain, cv=cv).mean == 0


@pytest.mark.parametrize(
    "container", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sp.coo_array]
)
def test_scores_equal_scikit_learns(container):
    X, y = load_iris(return_X_y=True)
    X = X + np.random.default_rng(0).normal(0, 0.01, X.shape)
    knn, cv = KNeighborsClassifier(1), FewLabelSplit(per_class=2, n_splits=4)
    scores = evaluate(knn, container(X), y, cv=cv, scoring="f1_macro")
    expected = cross_val_score(knn, X, y, cv=cv, scoring="f1_macro")
    np.testing.assert_allclose(scores.values, expected)
    assert str(scores) == f"{expected.mean():.3f} ± {expected.std(ddof=1):.3f}"


def test_paired_test_equals_scipys():
    first, second = np.random.default_rng(0).random((2, 12))
    result = paired_t_test(Scores(first, first), pd.Series(second))
    assert result == pytest.approx((np.mean(first - second), *stats.ttest_rel(first, second)))


def test_paired_test_of_equal_differences():
    assert paired_t_test([1, 2], [1, 2]) == (0, 0, 1)
    assert paired_t_test([1, 2], [2, 3]) == (-1, -np.inf, 0)


@pytest.mark.parametrize(("first", "second"), [([1], [2]), ([1, 2], [1, 2, 3]), ([1, np.nan], [1, 2])])
def test_paired_test_refuses_bad_scores(first, second):
    with pytest.raises(ValueError, match="scores"):
        paired_t_test(first, second)
