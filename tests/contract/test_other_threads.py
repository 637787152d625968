"""A model that one thread changes while another uses it."""

import copy
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.contract.subjects import ALL, Subject, each, fit, fitted, index_pairs, output
from tml import RTML, MetricClassifier, OnlineTML, RankingTML


class Interrupting:
    """Rows that let another thread run to its end while they are being read."""

    def __init__(self, rows, change):
        self.rows, self.shape, self.waiting = rows, rows.shape, [threading.Thread(target=change)]

    def __array__(self, dtype=None, copy=None):
        while self.waiting:
            (thread := self.waiting.pop()).start()
            thread.join()
        return self.rows


@each([subject for subject in ALL if subject.cls is not MetricClassifier])
def test_an_answer_during_a_refit_is_the_old_models(subject, problem):
    model, other = copy.deepcopy(fitted(subject, problem)), problem.mapped(lambda X: X[:, 1:])
    found = output(model, Interrupting(problem.X_new, lambda: fit(model, other)))
    assert np.array_equal(found, output(fitted(subject, problem), problem.X_new))
    assert model.n_features_in_ == other.width


@pytest.mark.parametrize("method", ["predict", "predict_proba", "score_samples"])
def test_an_answer_while_a_class_is_added_is_the_old_models(method, problem):
    old = fitted(Subject(MetricClassifier), problem)
    model = copy.deepcopy(old)
    rows = Interrupting(problem.X_new, lambda: model.partial_fit(-problem.X[:3], [-5] * 3))
    assert np.array_equal(getattr(model, method)(rows), getattr(old, method)(problem.X_new))
    assert model.classes_[0] == -5


def test_a_model_answers_while_it_is_being_refitted(problem):
    model, found = copy.deepcopy(old := fitted(ALL[0], problem)), []
    fit(model, problem.but(X=Interrupting(problem.X, lambda: found.append(output(model, problem.X_new)))))
    assert np.array_equal(found, [output(old, problem.X_new)])


def test_no_class_is_lost_when_threads_add_them_at_once(problem):
    model = copy.deepcopy(fitted(Subject(MetricClassifier), problem))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda label: model.partial_fit(problem.X[:2] + label / 4, [label] * 2), range(20, 36)))
    assert set(model.classes_) > set(range(20, 36))


@pytest.mark.parametrize("cls", [OnlineTML, RankingTML])
def test_no_pair_is_lost_when_threads_feed_a_stream_at_once(cls, problem):
    model, (pairs, signs) = cls(preprocessor=problem.X), index_pairs(problem)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: model.partial_fit(pairs, signs), range(8)))
    assert model.n_pairs_seen_ == 8 * len(pairs)


def test_a_fit_leaves_the_warning_filters_alone(problem, monkeypatch):
    """They belong to the process, so a change and its undoing in two threads can cross."""
    learn, seen = RTML._learn, []
    monkeypatch.setattr(RTML, "_learn", lambda *given: seen.append(list(warnings.filters)) or learn(*given))
    MetricClassifier(RTML(use_target_labels=True)).fit(problem.X, problem.truth, problem.domain)
    assert len(seen) > 1
    assert all(filters == warnings.filters for filters in seen)
