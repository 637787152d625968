"""Which rows `evaluate` scores, and what the scorer is told."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from tests.contract.problems import blobs
from tml import RTML, MetricKNN, MultiTaskMetric
from tml.evaluation import FewLabelSplit, ReverseValidationScorer, evaluate

PROBLEM = blobs()
X, Y, DOMAIN = PROBLEM.X, PROBLEM.truth, PROBLEM.domain
FOLDS = KFold(2, shuffle=True, random_state=0)


@pytest.mark.parametrize("scoring", [None, "accuracy"])
@pytest.mark.parametrize("mark", [np.nan, None, -1, 9])
def test_unlabelled_rows_are_not_scored(mark, scoring):
    noisy, hidden = X + 2 * np.random.default_rng(0).normal(size=X.shape), np.arange(len(Y)) % 4 == 0
    folds = [(train[~hidden[train]], test[~hidden[test]]) for train, test in FOLDS.split(X)]
    model, y = MetricKNN(unlabeled=9 if mark == 9 else -1), np.where(hidden, mark, Y)
    found = evaluate(model, noisy, y, cv=FOLDS, scoring=scoring).values
    assert np.array_equal(found, cross_val_score(MetricKNN(), noisy, Y, cv=folds))


def test_minus_one_is_scored_where_the_model_takes_it_for_a_class():
    y = np.random.default_rng(0).permutation(Y) - 1
    model = LogisticRegression()
    assert np.array_equal(evaluate(model, X, y, cv=FOLDS).values, cross_val_score(model, X, y, cv=FOLDS))


@pytest.mark.parametrize("scoring", [None, "accuracy", "roc_auc_ovr"])
@pytest.mark.parametrize("steps", [(), (FunctionTransformer(),)], ids=["bare", "pipeline"])
def test_predictions_are_told_the_tasks(steps, scoring):
    model = MetricKNN(MultiTaskMetric())
    model, cv = make_pipeline(*steps, model) if steps else model, FewLabelSplit(per_class=5, n_splits=1)
    assert evaluate(model, X, Y, DOMAIN, cv=cv, scoring=scoring).mean > 0.8


def test_a_scorer_that_asks_is_told_the_domains():
    class Alternating:
        def split(self, X, y, domain):
            yield np.arange(0, len(y), 2), np.arange(1, len(y), 2)

    scorer, model = ReverseValidationScorer(), MetricKNN(RTML())
    found = evaluate(model, X, Y, DOMAIN, cv=Alternating(), scoring=scorer).mean
    assert found == scorer(model.fit(X[::2], Y[::2], DOMAIN[::2]), X[1::2], Y[1::2], DOMAIN[1::2])


@pytest.mark.parametrize("coding", [[0, 1, 2, -1], [-1, 0, 1, None], [-2, -1, 0, 1]])
def test_every_split_reads_minus_one_as_the_whole_does(coding):
    """The labels that a transductive split hides would make -1 a class, and a split may lack the others."""
    rows, codes = np.random.default_rng(0).normal(size=(80, 2)), np.arange(80) % 4
    rows[:, 0] += 1.5 * codes
    named = np.array(["a", "b", "c", "d" if coding[-1] == 1 else None])[codes]
    cv = FewLabelSplit(per_class=3, transductive=True, n_splits=2)
    found, expected = (evaluate(MetricKNN(), rows, y, cv=cv).values for y in (np.array(coding)[codes], named))
    assert np.array_equal(found, expected)
