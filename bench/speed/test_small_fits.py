"""The fits that people wait for, of a few hundred labels, beside the simple rival and on two threads."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from bench.accuracy import classifier_trials, embedding_trials, search
from bench.embeddings import banking77
from bench.speed.test_classifier import table
from tml import MetricClassifier, RankingTML
from tml._compare.rivals import SelfTraining

# Whether there is a source, and a pool.
SETTINGS = {"few": (False, False), "pool": (False, True), "source": (True, False), "both": (True, True)}


def five_labels(setting, size):
    """Banking77's long questions are the target, and 800 short ones the source."""
    X, y, text, _ = banking77()
    is_long = np.array([len(question.split()) for question in text]) > 9
    is_used, (has_source, has_pool) = y < size(77, 3), SETTINGS[setting]
    source = classifier_trials.some_rows(X[is_used & ~is_long], y[is_used & ~is_long], size(800, 30))
    target = classifier_trials.some_rows(X[is_used & is_long], y[is_used & is_long], 3000)
    case = embedding_trials.draw(source if has_source else None, target, 5, has_pool, 0)
    return case._replace(test=case.test[0][:1000])


def classified(case, n_threads=1):
    model = MetricClassifier(unlabeled=-1, n_threads=n_threads).fit(case.X, case.y, case.domain)
    return model.predict_proba(case.test)


def rival_classified(case):
    """Logistic regression in float32, pooled if there is a source, and self-trained if there is a pool."""
    logistic = LogisticRegression(C=10, max_iter=200, tol=1e-3)
    weights = np.where((case.domain < 0) & (case.y >= 0), 1 + np.any(case.domain >= 0), 1.0)
    return SelfTraining(logistic).fit(np.float32(case.X), case.y, weights).fitted_.predict_proba(case.test)


@pytest.mark.parametrize("setting", SETTINGS)
def test_five_labels_against_the_rival(race, size, data_home, setting):
    case = five_labels(setting, size)
    ours, rivals = race.speedup(
        lambda: classified(case), lambda: rival_classified(case), "the rival", goal=1 / 5
    )
    assert ours.shape == rivals.shape


@pytest.mark.parametrize("setting", SETTINGS)
def test_five_labels_on_two_threads(race, size, data_home, setting):
    case = five_labels(setting, size)
    assert_array_equal(*race.on_two_threads(lambda: classified(case, 2), lambda: classified(case), goal=1.5))


def conala(size):
    task, queries, documents = search.embedded("CoNaLa")
    return queries, documents, search.training_matches(task, size(None, 40))


def ranked(queries, documents, matches, n_threads=1):
    model = RankingTML(preprocessor=np.vstack([queries, documents]), n_threads=n_threads)
    return model.fit(matches + np.array([0, len(queries)])).transform(model.preprocessor)


def test_ranking_against_whitening(race, size, data_home):
    data = conala(size)
    race.speedup(lambda: ranked(*data), lambda: search.whitened(*data), "whitening", goal=1 / 20)


def test_ranking_on_two_threads(race, size, data_home):
    data = conala(size)
    assert_array_equal(*race.on_two_threads(lambda: ranked(*data, 2), lambda: ranked(*data), goal=1.5))


@pytest.mark.parametrize(
    "shape", [(370, 384, 37), (2000, 384, 500), (30_000, 64, 10_000)], ids=lambda s: s[2]
)
def test_one_row(race, size, shape):
    shape = size(shape, (40, 8, 2))
    (X, y), queries = table(*shape), table(size(50, 2), *shape[1:], seed=1)[0]
    model, peer = MetricClassifier().fit(X, y), KNeighborsClassifier().fit(X, y)
    ours, _ = race.speedup(
        lambda: [model.predict(row[None])[0] for row in queries],
        lambda: [peer.predict(row[None])[0] for row in queries],
        "KNeighborsClassifier",
        goal=1 / 1.2,
    )
    assert_array_equal(ours, model.predict(queries))
