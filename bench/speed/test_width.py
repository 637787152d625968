"""Whole default fits at the width of embeddings, beside logistic regression and as the data grow."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from bench.accuracy import classifier_trials
from bench.accuracy.few_label_trials import accuracy
from bench.embeddings import banking77
from bench.speed import scaling
from tests.reference.tasks import related_task
from tml import RDML, STML, TML, datasets

N_UNLABELLED = 1650


def logistic_fit(X, y):
    """Scaling the rows is the rival's work, as it is ours."""
    return LogisticRegression().fit((X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).mean()), y)


def real_rows(name, count):
    if name == "banking":
        return classifier_trials.some_rows(*banking77()[:2], count)
    isolet = datasets.load_isolet(n_components=None, download=False)
    return classifier_trials.some_rows(isolet.data, isolet.target, count)


@pytest.mark.parametrize("name", ["isolet", "banking"])
def test_rdml_against_logistic(race, size, data_home, name):
    n = size(2000, 200)
    X, y = real_rows(name, 3 * n)
    model, _ = race.speedup(
        lambda: RDML().fit(X[:n], y[:n]), lambda: logistic_fit(X[:n], y[:n]), "logistic", goal=1 / 1.3
    )
    race.record(accuracy(None, model.transform(X), y, n), "accuracy, %", at_least=accuracy(None, X, y, n))


@pytest.mark.parametrize(("kind", "goal"), [(TML, 1 / 2), (STML, 1 / 6)], ids=["TML", "STML"])
def test_transfer_against_logistic(race, size, data_home, kind, goal):
    split = classifier_trials.intents(size(10, 2), 0)
    (X, y), count = split.labelled, size(N_UNLABELLED, 50) if kind is STML else 0
    pool = np.vstack([split.pool, split.test[0]])[:count]
    rows, labels = np.vstack([X, pool]), np.append(y, np.full(count, -1))
    model, _ = race.speedup(
        lambda: split.learner(kind).fit(rows, labels),
        lambda: logistic_fit(X, y),
        "logistic",
        goal=goal,
        rounds=7,
    )
    assert model.duality_gap_ <= model.tol


def wide_classes(n, d):
    return related_task(0, n, d, n_classes=20, informative=slice(0, 64))


def test_rdml_on_wider_rows(race, size):
    narrow, wide = (wide_classes(size(2000, 200), d) for d in size((768, 4096), (200, 600)))
    models = race.speedup(lambda: RDML().fit(*wide), lambda: RDML().fit(*narrow), "at d=768", goal=1 / 3)
    assert all(model.duality_gap_ <= model.tol for model in models)


def test_rdml_on_ten_times_the_rows(race, size):
    cases = [scaling.Case("RDML", size(2000, 100) * factor, size(768, 150), 1) for factor in (1, 10)]
    small, large = (scaling.prepare(case) for case in cases)
    race.speedup(
        lambda: large[0].fit(*large[1]), lambda: small[0].fit(*small[1]), "a tenth of the rows", goal=1 / 10
    )
    (_, few), (_, many) = scaling.measure(cases).values()
    race.record(many / few, "times the memory", at_most=10)


def test_memory_of_a_wide_stream(race, size):
    case = scaling.Case("OnlineTML", size(2000, 100), size(4096, 64), 2)
    race.record(scaling.measure([case])[case][1], "MB above the data", at_most=1000)
