import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

from tml import MetricClassifier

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
    whole = copy.deepcopy(model).partial_fit(TABLE[150:200], WORDS[Y[150:200]])
    model.partial_fit(TABLE[150:151], WORDS[Y[150:151]])
    model.partial_fit(TABLE[151:202], [*WORDS[Y[151:200]], None, -1])
    np.testing.assert_allclose(model.predict_proba(TABLE), whole.predict_proba(TABLE), atol=1e-9)


def test_integer_classes_stay_integers():
    classes = MetricClassifier(None).fit(X[:20], Y[:20] % 2).partial_fit(X[:3], [1, np.nan, 5]).classes_
    assert (classes.tolist(), classes.dtype.kind) == ([0, 1, 5], "i")


def test_the_first_call_is_a_fit(first):
    model = MetricClassifier().partial_fit(TABLE.iloc[OLD], WORDS[Y[OLD]], classes=WORDS)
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


def test_a_wild_row_is_named_and_left_out(model, first):
    wild = pd.concat([TABLE.iloc[LATE], TABLE[:1] * 0 + 999_999])
    with pytest.warns(UserWarning, match=f"lie far out.*: {len(LATE)}"):
        model.partial_fit(wild, [*WORDS[Y[LATE]], "one"])
    clean = copy.deepcopy(first).partial_fit(TABLE.iloc[LATE], WORDS[Y[LATE]])
    np.testing.assert_allclose(model.predict_proba(TABLE), clean.predict_proba(TABLE), rtol=0, atol=1e-12)
