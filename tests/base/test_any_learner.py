"""`fit_any` returns the same `Fit`, however the learner is wrapped."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from tml import RDML, STML, MetricClassifier, MultiTaskMetric
from tml._base.any_learner import fit_any
from tml._core.fit import Data

ROWS, TRUTH = np.arange(90), np.arange(90) % 3
X = 3 * np.eye(5)[TRUTH] + np.random.default_rng(0).normal(size=(90, 5))
Y = np.where(ROWS < 45, np.array(["ash", "elm", "oak"], dtype=object)[TRUTH], None)
SCALED = StandardScaler().fit_transform(X)


def fit_of(learner, rows=X, domain=None, **options):
    return fit_any(learner, Data(rows, None, domain, rows, Y), "auto", **options)


class Counting(STML):
    def fit(self, X, y, sample_domain=None):
        super().fit(X, y, sample_domain).n_rows = len(X)
        return self


def test_a_fit_holds_what_the_learner_stores():
    fit = fit_of(learner := STML())
    assert_array_equal(fit.maps[0].transform(X), learner.transform(X))
    assert_array_equal(fit.labels.classes[fit.guesses], learner.transduction_)
    assert_array_equal(fit.confidence, learner.confidence_)
    assert not any(fit.folds)


def test_folds_are_returned_and_leave_the_learner_as_a_plain_fit_does():
    [folds] = fit_of(learner := STML(), keep_folds=True).folds
    assert_array_equal(np.sort(np.concatenate([fold.held_out for fold in folds])), ROWS[:45])
    np.testing.assert_equal(vars(learner), vars(STML().fit(X, Y)))


@pytest.mark.parametrize("keep_folds", [False, True])
@pytest.mark.parametrize("kind", ["flat", "nested", "cached"])
def test_a_pipeline_gives_the_fit_of_its_last_step(kind, keep_folds, tmp_path):
    pipeline = make_pipeline(StandardScaler(), STML(), memory=str(tmp_path) if kind == "cached" else None)
    if kind == "nested":
        pipeline = Pipeline([("inner", pipeline), ("nothing", "passthrough")])
    found, expected = fit_of(pipeline, keep_folds=keep_folds), fit_of(STML(), SCALED, keep_folds=keep_folds)
    assert_array_equal(found.guesses, expected.guesses)
    assert_allclose(pipeline.transform(X), expected.maps[0].transform(SCALED))
    maps = ([fit.maps[0], *(fold.map for own in fit.folds for fold in own)] for fit in (found, expected))
    for whole, last in zip(*maps, strict=True):
        assert_allclose(whole.transform(X, ROWS), last.transform(SCALED))


def test_the_fit_of_a_subclass_is_called():
    found, expected = fit_of(learner := Counting(), keep_folds=True), fit_of(STML())
    assert learner.n_rows == len(X)
    assert_array_equal(found.confident_codes, expected.confident_codes)
    assert_array_equal(found.maps[0].transform(X), expected.maps[0].transform(X))
    assert MetricClassifier(Counting()).fit(X, Y).choice_["n_held_out"] == 45


@pytest.mark.parametrize("learner", [PCA(2), FrozenEstimator(STML().fit(X[::-1], Y[::-1]))])
def test_a_foreign_or_frozen_learner_gives_a_map_and_no_guesses(learner):
    fit = fit_of(learner := clone(learner), keep_folds=True)
    assert_allclose(fit.maps[0].transform(X, ROWS), learner.transform(X))
    assert_array_equal(fit.confident_codes, np.where(ROWS < 45, TRUTH, -1))


def test_each_task_has_its_map_and_its_folds():
    fit = fit_of(learner := MultiTaskMetric(), domain=ROWS % 2 * 7, keep_folds=True)
    assert fit.tasks.tolist() == [0, 7]
    for task, linear, folds in zip(fit.tasks, fit.maps, fit.folds, strict=True):
        assert_array_equal(linear.transform(X), learner.for_task(task).transform(X))
        assert {7 * (row % 2) for fold in folds for row in fold.held_out} == {task}


def test_a_fit_keeps_nothing_of_the_one_before():
    wide = np.random.default_rng(0).normal(size=(200, 520))
    learner = RDML(max_directions=2).fit(wide, np.arange(200) % 2)
    assert "_wide_map" in vars(learner)
    assert vars(learner.fit(X, Y)).keys() == vars(RDML().fit(X, Y)).keys()
