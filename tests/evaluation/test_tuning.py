import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.contract.problems import blobs
from tml import RTML, STML, TML, MetricKNN
from tml.evaluation import ReverseValidationScorer, TargetKFold

PROBLEM = blobs(n_rows=240, width=6, n_classes=4)
X, Y, DOMAIN = PROBLEM.X, PROBLEM.y, PROBLEM.domain
MASKED = np.where(DOMAIN < 0, -1, PROBLEM.truth)
HALVES = list(StratifiedKFold(2, shuffle=True, random_state=0).split(X, MASKED))


def test_folds_partition_the_labelled_target_rows():
    splits = list(TargetKFold(4).split(X, Y, DOMAIN))
    scored = np.concatenate([test for _, test in splits])
    assert sorted(scored) == np.flatnonzero((DOMAIN < 0) & (Y >= 0)).tolist()
    for train, test in splits:
        assert sorted([*train, *test]) == list(range(len(Y)))
        assert np.bincount(Y[test]).tolist() == [5, 5, 5, 5]


def test_class_of_one_always_trains_and_small_classes_are_spread():
    y = ["a", "a", "b", "b", "c", None]
    tests = [test.tolist() for _, test in TargetKFold(2).split(X[:6], y, np.full(6, -1))]
    assert [sorted(y[row] for row in test) for test in tests] == [["a", "b"], ["a", "b"]]


def test_folds_follow_the_seed_and_not_the_coding():
    def first_fold(y, **params):
        return next(TargetKFold(3, **params).split(X, y, DOMAIN))[1].tolist()

    assert first_fold(Y) == first_fold(np.where(Y < 0, 77, 9 - Y), unlabeled=77)
    assert first_fold(Y) != first_fold(Y, random_state=5)


@pytest.mark.parametrize(
    ("n_splits", "y", "domain", "cause"),
    [
        (1, Y, DOMAIN, "n_splits"),
        (3, MASKED, DOMAIN, "0 labelled rows"),
        (3, Y, -DOMAIN, "no target"),
        (3, Y, None, "groups=domain"),
    ],
)
def test_folds_refuse(n_splits, y, domain, cause):
    with pytest.raises(ValueError, match=cause):
        list(TargetKFold(n_splits).split(X, y, domain))


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("learner", [TML(), STML()], ids=["TML", "STML"])
def test_folds_in_a_grid_search(routing, learner):
    y = pd.Series(np.where(Y < 0, None, np.array(list("abcd"))[Y]))
    model, cv = MetricKNN(learner), TargetKFold(2)
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(model, {"learner__margin": [0.5]}, cv=cv, error_score="raise")
        search.fit(X, y, sample_domain=DOMAIN, **({} if routing else {"groups": DOMAIN}))
    by_hand = [
        clone(model).fit(X[train], Y[train], DOMAIN[train]).score(X[test], Y[test])
        for train, test in cv.split(X, Y, DOMAIN)
    ]
    assert search.best_score_ == pytest.approx(np.mean(by_hand))
    assert set(search.predict(X)) == set("abcd")


def test_forgotten_groups_are_explained():
    with pytest.raises(ValueError, match="groups=domain"):
        cross_val_score(MetricKNN(TML()), X, Y, cv=TargetKFold(), params={"sample_domain": DOMAIN})


def test_reverse_score_by_hand():
    rows, domain = np.array([[0.0], [1], [10], [6], [7], [20]]), [0, 0, 0, -1, -1, -1]
    model = MetricKNN().fit([[5.0], [8]], ["a", "b"])  # It labels the target a, b, b.
    y = ["a", "b", "b", None, None, None]  # Those labels give the source a, a, b.
    assert ReverseValidationScorer()(model, rows, y, domain) == pytest.approx(2 / 3)
    assert ReverseValidationScorer()(model, rows + 100, y) == pytest.approx(2 / 3)  # All are b.
    assert ReverseValidationScorer()(model, rows - 100, y) == pytest.approx(1 / 3)  # All are a.


def reverse_search(y, routing, model=None, grid=None, scoring=None, **metadata):
    model, grid = model or MetricKNN(RTML()), grid or {"learner__n_components": [1, 4]}
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(
            model,
            grid,
            scoring=scoring or ReverseValidationScorer(),
            cv=HALVES,
            error_score="raise",
            refit=False,
        )
        return search.fit(X, y, **metadata).cv_results_


def test_reverse_score_in_a_grid_search_reads_no_target_label():
    expected = reverse_search(MASKED, False)["mean_test_score"]
    assert expected[1] > expected[0] + 0.15
    scrambled = np.where(DOMAIN < 0, np.random.default_rng(0).permutation(PROBLEM.truth), PROBLEM.truth)
    for y, routing in [(MASKED, False), (MASKED, True), (PROBLEM.truth, True), (scrambled, True)]:
        assert np.array_equal(reverse_search(y, routing, sample_domain=DOMAIN)["mean_test_score"], expected)


@pytest.mark.parametrize("routing", [False, True])
def test_reverse_score_of_a_pipeline_among_other_scorers(routing):
    model = make_pipeline(StandardScaler(), MetricKNN(RTML()))
    scoring = {"reverse": ReverseValidationScorer(), "again": ReverseValidationScorer()}
    metadata = {"sample_domain": DOMAIN} if routing else {}
    results = reverse_search(MASKED, routing, model, {"metricknn__n_neighbors": [3]}, scoring, **metadata)
    assert results["mean_test_reverse"][0] == results["mean_test_again"][0] > 0.5


def test_reverse_score_under_any_marker():
    def score(y, marker):
        model = MetricKNN(RTML(unlabeled=marker)).fit(X, y)
        return ReverseValidationScorer(unlabeled=marker)(model, X, y)

    assert score(MASKED, "auto") == score(MASKED + 1, 0)


def test_reverse_score_refuses_target_labels_that_it_cannot_tell_apart():
    with pytest.raises(ValueError, match="mark the target's rows as unlabelled"):
        reverse_search(PROBLEM.truth, False, sample_domain=DOMAIN)
