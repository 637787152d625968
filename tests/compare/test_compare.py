from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, load_wine

from tests.contract.problems import blobs
from tml import RDML, TML, MetricKNN, compare
from tml._compare import methods
from tml._compare.rivals import RIVALS
from tml._compare.trial import Trial
from tml.evaluation import Scores


def noisy_tasks():
    """Three columns tell the classes apart, and 25 are loud noise. The tasks share no class."""
    random = np.random.default_rng(0)
    y = np.concatenate([np.arange(200) % 10, 10 + np.arange(60) % 20])
    X = np.hstack([3 * random.normal(size=(30, 3))[y], np.zeros((260, 25))])
    X += random.normal(size=X.shape) * np.repeat([0.2, 3.0], [3, 25])
    return X, y, np.repeat([0, -1], [200, 60])


@pytest.fixture(scope="module")
def helpful():
    return compare(*noisy_tasks(), n_splits=3)


def test_useful_source_with_other_classes(helpful):
    assert list(helpful.scores) == [
        *RIVALS,
        "Euclidean",
        "Target only",
        "Source only",
        "TML",
        "MetricClassifier",
    ]
    assert helpful.scores["TML"].mean > helpful.scores["Euclidean"].mean + 0.5
    assert (helpful.helped, helpful.measure) == (True, "accuracy")
    assert helpful.verdict.startswith("Transfer helped")


def test_the_verdict_sets_the_classifier_beside_the_usual_ones(helpful):
    assert helpful.scores["MetricClassifier"].mean > helpful.scores["Logistic regression"].mean + 0.3
    assert helpful.verdict.endswith("the best of the usual classifiers, which is more than chance.")


def test_without_a_source_the_rivals_get_fair_units():
    result = compare(*load_wine(return_X_y=True), n_splits=2)
    assert list(result.scores) == [*RIVALS, "Euclidean", "Target only", "MetricClassifier"]
    assert min(result.scores[name].mean for name in RIVALS) > 0.93
    assert result.helped is None
    assert result.verdict.endswith("could be chance.")


def test_text_and_html_show_the_same_figures(helpful):
    page = ElementTree.fromstring(f"<div>{helpful._repr_html_()}</div>")
    lines = str(helpful).splitlines()
    for row, (name, scores) in zip(page.iterfind(".//tbody/tr"), helpful.scores.items(), strict=True):
        cells = [cell.text for cell in row]
        assert cells[:3] == [name, f"{100 * scores.mean:.1f}", f"{100 * scores.std:.1f}"]
        assert " ".join(cells).split() in [line.split() for line in lines]
    assert max(map(len, lines)) < 80
    assert str(helpful).isascii()


def test_source_metrics_stand_in_for_source_rows(helpful):
    X, y, domain = noisy_tasks()
    source = RDML().fit(X[domain >= 0], y[domain >= 0])
    result = compare(X[domain < 0], y[domain < 0], source_metrics=[source], n_splits=3)
    for name, scores in helpful.scores.items():
        assert np.array_equal(result.scores[name].values, scores.values)


def test_no_fit_sees_the_labels_that_it_is_scored_on():
    problem = blobs(n_rows=160, n_classes=4)
    noise = np.random.default_rng(0).permutation(problem.y[problem.domain < 0])
    y = np.concatenate([problem.y[problem.domain >= 0], noise])
    result = compare(problem.X, y, problem.domain, n_splits=2)
    assert {"Self-trained", "STML", "Pooled", "RTML", "Pooled logistic", "Pooled self-training"} < set(
        result.scores
    )
    assert max(scores.mean for scores in result.scores.values()) < 0.5
    assert result.helped is None


def test_the_rivals_gain_from_the_source_and_from_the_pool():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))[:700]
    labels, domain = np.where(np.arange(700) < 340, y[order], -1), np.repeat([0, -1], [300, 400])
    trial = Trial(X[order], labels, domain, n_splits=2, n_neighbors=1, seed=0, verbose=False)
    scores = {
        name: trial.fit(method.learner, np.flatnonzero((domain < 0) | method.pools))[0].score(X, y)
        for name, method in methods._rivals(trial, shares_classes=True).items()
    }
    assert scores["Pooled logistic"] > scores["Logistic regression"] + 0.05
    assert scores["Self-training"] > scores["Logistic regression"] + 0.01


def test_transfer_row_is_tml_on_the_stacked_rows():
    X, y, domain = noisy_tasks()
    trial = Trial(X, y, domain, n_splits=2, n_neighbors=1, seed=0, verbose=False)
    expected = [
        MetricKNN(TML()).fit(X[train], y[train], domain[train]).score(X[test], y[test])
        for train, test in methods._splits(trial)
    ]
    assert methods.compare_few_labels(trial, []).scores["TML"].values == pytest.approx(expected)


@pytest.mark.parametrize(
    ("n_right", "helped", "words"),
    [
        ((50, 60, 66, 40), True, '"TML" is 6.0 points above "RDML"'),  # 2 · 2⁻⁶ is below 0.05.
        ((50, 60, 65, 40), None, "could be chance"),  # 2 · 2⁻⁵ is not.
        ((50, 60, 60, 40), None, "level with"),
        ((50, 60, 54, 40), False, '"TML" is 6.0 points below "RDML"'),
    ],
)
def test_verdict(n_right, helped, words):
    hits = {
        name: np.arange(100) < n
        for name, n in zip(["Euclidean", "RDML", "TML", "Mean"], n_right, strict=True)
    }
    scores = {name: Scores(np.array([right.mean()]), np.zeros(1)) for name, right in hits.items()}
    found, sentence = methods.judge(scores, hits, ["TML", "Mean"])
    assert found is helped
    assert words in sentence


@pytest.mark.parametrize("form", [sp.coo_matrix, pd.DataFrame, np.ndarray.tolist])
def test_target_without_labels_gets_no_accuracy(form):
    problem = blobs(n_rows=120)
    y = np.where(problem.domain < 0, None, np.array(["x", "y", "z"])[problem.truth])
    result = compare(form(problem.X), y, problem.domain, n_splits=2)
    assert list(result.scores) == [
        *RIVALS,
        "Self-training",
        "Euclidean",
        "Source only",
        "RTML",
        "MetricClassifier",
    ]
    assert (result.helped, result.measure) == (None, "reverse score")
    assert "cannot be measured" in " ".join(str(result).split())
    assert min(scores.mean for scores in result.scores.values()) > 0.5


def test_masked_target_under_the_classes_minus_one_and_one():
    problem = blobs(n_classes=2)
    signs, bits = (np.where(problem.domain < 0, -1, y) for y in (2 * problem.truth - 1, problem.truth))
    found, expected = (compare(problem.X, y, problem.domain, n_splits=2) for y in (signs, bits))
    assert np.array_equal(found.scores["RTML"].values, expected.scores["RTML"].values)


def test_refusals():
    X, y, domain = noisy_tasks()
    masked = np.where(domain < 0, -1, y)
    for arguments, options, cause in [
        ((X, y, -domain), {}, "no target"),
        ((X[:220], y[:220], domain[:220]), {}, "too few labels.*singleton"),
        ((X[:221], y[:221], domain[:221]), {}, "too few labels.*held out"),
        ((X[:203], masked[:203], domain[:203]), {}, "too few rows"),
        ((X, masked, domain), {"source_metrics": [np.eye(28)]}, "no labelled row"),
        ((X, y), {"source_metrics": [np.eye(3)]}, r"source_metrics\[0\]"),
        ((X, y, domain), {"n_splits": 1}, "n_splits"),
    ]:
        with pytest.raises(ValueError, match=cause):
            compare(*arguments, **options)
