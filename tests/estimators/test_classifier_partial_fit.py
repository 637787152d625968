import copy
import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.utils import shuffle

from tml import TML, MetricClassifier
from tml._classify import fit, updates, validation, views

X, Y = shuffle(*load_digits(return_X_y=True), random_state=0)
WORDS = np.array(["0", "one", "2", "three", "4", "five", "6", "a much longer seven", "8", "nine"])
TABLE = pd.DataFrame(X).add_prefix("pixel")
OLD, LATE = (np.flatnonzero(np.isin(Y[:150], [3, 7]) == is_late) for is_late in (False, True))


@pytest.fixture(scope="module")
def first():
    return MetricClassifier(unknown="other").fit(TABLE.iloc[OLD], WORDS[Y[OLD]].astype("U4"))


@pytest.fixture
def model(first):
    return copy.deepcopy(first)


def test_new_classes_do_as_well_as_in_a_refit(model, first):
    model.partial_fit(TABLE.iloc[LATE], WORDS[Y[LATE]])
    assert model.classes_.tolist() == sorted(WORDS)
    assert np.array_equal(model.learner_.components_, first.learner_.components_)
    refit = MetricClassifier().fit(TABLE[:150], WORDS[Y[:150]])
    assert model.score(TABLE[150:], WORDS[Y[150:]]) > refit.score(TABLE[150:], WORDS[Y[150:]]) - 0.02


def test_batches_may_be_cut_anywhere_and_hold_unlabelled_rows(model):
    model.partial_fit(TABLE.iloc[LATE], WORDS[Y[LATE]])
    whole = copy.deepcopy(model).partial_fit(TABLE[150:170], WORDS[Y[150:170]])
    model.partial_fit(TABLE[150:151], WORDS[Y[150:151]])
    model.partial_fit(TABLE[151:172], [*WORDS[Y[151:170]], None, -1])
    np.testing.assert_allclose(model.predict_proba(TABLE), whole.predict_proba(TABLE), atol=1e-9)


def test_integer_classes_stay_integers():
    classes = MetricClassifier(None).fit(X[:20], Y[:20] % 2).partial_fit(X[:3], [1, np.nan, 5]).classes_
    assert (classes.tolist(), classes.dtype.kind) == ([0, 1, 5], "i")


def test_the_first_call_is_a_fit(first):
    model = MetricClassifier().partial_fit(TABLE.iloc[OLD], WORDS[Y[OLD]])
    assert np.array_equal(model.predict_proba(TABLE), first.predict_proba(TABLE))


@pytest.mark.parametrize(
    ("rows", "labels", "cause"),
    [
        (TABLE[:2].replace(0, np.nan), ["a", "b"], "NaN"),
        (TABLE[:2].iloc[:, 1:], ["a", "b"], "pixel0"),
        (TABLE[:2].rename(columns={"pixel5": "extra"}), ["a", "b"], "extra"),
        (TABLE[:2], ["a", "other"], "unknown='other' is also a class"),
        (TABLE[:2], [1, 2], "both be strings"),
        (TABLE[:2], ["a"], "inconsistent numbers"),
        (TABLE[:2], [None, None], "no labelled row"),
    ],
)
def test_a_refused_batch_changes_nothing(model, rows, labels, cause):
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(rows, labels)
    assert pickle.dumps(model) == before


def test_a_refused_fit_changes_nothing(model):
    before = model.predict_proba(TABLE)
    with pytest.raises(ValueError, match="unknown='other' is also a class"):
        model.fit(X[:40], np.where(Y[:40] < 5, "some", "other"))
    assert np.array_equal(model.predict_proba(TABLE), before)


def test_a_wild_row_keeps_its_label_and_harms_no_other(model, first):
    wild = pd.concat([TABLE.iloc[LATE], TABLE[:1] * 0 + 999_999])
    model.partial_fit(wild, [*WORDS[Y[LATE]], "one"])
    clean = copy.deepcopy(first).partial_fit(TABLE.iloc[LATE], WORDS[Y[LATE]])
    assert model.predict(wild[-1:]) == "one"
    assert np.mean(model.predict(TABLE) == clean.predict(TABLE)) > 0.98


def test_listed_classes_have_columns_before_they_have_rows():
    model = MetricClassifier().partial_fit(X[:1], Y[:1], classes=np.arange(11))
    assert model.predict_proba(X[:2]).tolist() == [np.eye(11)[Y[0]].tolist()] * 2
    for start, stop in pairwise([1, 2, 3, 10, 12, 100]):
        model.partial_fit(X[start:stop], Y[start:stop])
    assert model.classes_.tolist() == list(range(11))
    assert (
        model.score(X[100:], Y[100:])
        > MetricClassifier().fit(X[:100], Y[:100]).score(X[100:], Y[100:]) - 0.01
    )
    assert np.array_equal(model.kneighbors(X[:100], 1)[1].ravel(), np.arange(100))


def test_the_metric_is_learned_again_once_the_rows_have_grown():
    table, y = shuffle(*load_wine(return_X_y=True, as_frame=True), random_state=0)
    model = MetricClassifier().partial_fit(table[:4], y[:4]).partial_fit(table[4:90], y[4:90])
    refit = MetricClassifier().fit(table[:90], y[:90])
    np.testing.assert_allclose(model.learner_.transform(table), refit.learner_.transform(table), atol=1e-3)
    np.testing.assert_allclose(model.predict_proba(table), refit.predict_proba(table), atol=1e-3)


@pytest.mark.parametrize("n_source", [0, 200])
def test_confidence_and_rejection_keep_up_with_many_new_classes(n_source):
    few, source = np.flatnonzero(Y[:300] < 2), np.arange(300, 300 + n_source)
    domain = np.repeat([0, -1], [n_source, len(few)])
    model = MetricClassifier(TML() if n_source else "auto", reject_rate=0.1, unknown=-1)
    model.fit(X[np.r_[source, few]], np.r_[Y[source] + 10, Y[few]], domain)
    model.partial_fit(X[:300][Y[:300] >= 2], Y[:300][Y[:300] >= 2])
    assert 0.04 < np.mean(model.predict(X[500:]) == -1) < 0.16
    accuracy = model.set_params(reject_rate=0).score(X[500:], Y[500:])
    assert model.predict_proba(X[500:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)
    assert accuracy > 0.93


def test_the_class_that_ends_the_kernel_rules_costs_nothing(monkeypatch):
    for module in (fit, updates, validation, views):
        monkeypatch.setattr(module, "MOST_KERNEL_CLASSES", 9)
    old, new = np.flatnonzero(Y[:300] < 9), np.flatnonzero(Y[:300] == 9)
    model = MetricClassifier().fit(X[old], Y[old]).partial_fit(X[new], Y[new])
    assert model.choice_["rules"]["kernel"] == 0
    accuracy = model.score(X[300:], Y[300:])
    assert model.predict_proba(X[300:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)
    assert accuracy > 0.93
