"""What `MetricClassifier` chooses, and how good its answers are."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from bench.accuracy.classifier_trials import rival_scores, scores_of, some_rows
from tests.contract.problems import blobs
from tml import RDML, RTML, STML, TML, MetricClassifier, MetricKNN, MultiTaskMetric
from tml._classify import task_model, views
from tml.baselines import ITML, TCA

X, Y = some_rows(*datasets.load_digits(return_X_y=True), None)
NEW = X[1000:], Y[1000:]
SMALL = blobs()


@cache
def digits_model():
    return MetricClassifier().fit(X[:100], Y[:100])


def test_better_than_logistic_regression_and_as_sure_as_it_is_right():
    (accuracy, loss), rival = (
        scores_of(digits_model(), *NEW),
        rival_scores("Logistic", (X[:100], Y[:100]), NEW),
    )
    assert accuracy > rival[0] + 2
    assert loss < rival[1]
    chances = digits_model().predict_proba(NEW[0])
    assert 100 * chances.max(axis=1).mean() == pytest.approx(accuracy, abs=6)
    assert np.array_equal(chances.argmax(axis=1), digits_model().predict(NEW[0]))


def test_the_decision_is_not_linear():
    rows, labels = datasets.make_circles(600, noise=0.1, factor=0.5, random_state=0)
    assert MetricClassifier().fit(rows[:100], labels[:100]).score(rows[100:], labels[100:]) > 0.95


SOURCE, TARGET = SMALL.domain >= 0, SMALL.domain < 0
HOLDINGS = {
    "labels": (SMALL.truth, None, {"RDML"}),
    "a pool": (SMALL.y, None, {"STML"}),
    "other classes": (SMALL.truth + 10 * SOURCE, SMALL.domain, {"TML"}),
    "other classes and a pool": (SMALL.y + 10 * SOURCE, SMALL.domain, {"STML"}),
    "shared classes": (SMALL.truth, SMALL.domain, {"TML"}),
    "shared classes and a pool": (SMALL.y, SMALL.domain, {"STML"}),
    "no target label": (np.where(TARGET, -1, SMALL.truth), SMALL.domain, {"RTML"}),
}


@pytest.mark.parametrize(("y", "domain", "tried"), HOLDINGS.values(), ids=HOLDINGS)
def test_the_learner_follows_from_the_data(y, domain, tried):
    model = MetricClassifier().fit(SMALL.X, y, domain)
    assert {model.choice_["learner"], *model.choice_["tried"]} == tried
    assert type(model.learner_).__name__ == model.choice_["learner"]
    assert sum(model.choice_["rules"].values()) == pytest.approx(1, abs=0.01)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(SMALL.X_new, SMALL.y_new) > 0.75


def test_one_row_a_class_is_enough_but_not_to_reject():
    first = np.unique(Y, return_index=True)[1]
    model = MetricClassifier().fit(X[first], Y[first])
    assert model.learner_ is None
    assert model.score(*NEW) >= MetricKNN().fit(X[first], Y[first]).score(*NEW) - 0.02
    assert scores_of(model, *NEW)[1] < np.log(10) - 0.5
    with pytest.raises(ValueError, match="reject_rate needs held-out rows"):
        model.set_params(reject_rate=0.1).predict(X)


LEARNERS = {
    "own folds": RDML(),
    "no blend": RDML(blend=False),
    "in a pipeline": make_pipeline(StandardScaler(), TML(n_components=3)),
    "with a pool": STML(),
    "tasks": MultiTaskMetric(),
    "baseline": ITML(),
    "foreign": LinearDiscriminantAnalysis(),
}


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_rules_are_judged_on_rows_that_the_metric_has_not_seen(learner):
    """Any of these metrics can tell random labels apart, on its own rows."""
    rows, labels = np.split(np.random.default_rng(0).normal(size=(500, 40)), [80]), np.arange(80) % 2
    model = MetricClassifier(learner).fit(rows[0], np.where(np.arange(80) < 48, labels, np.nan))
    assert model.choice_["n_held_out"] == 48
    assert model.choice_["log_loss"] > 0.6
    assert model.predict_proba(rows[1]).max(axis=1).mean() < 0.68


@pytest.mark.parametrize("learner", [None, PCA(3), TCA(), FrozenEstimator(RDML().fit(SMALL.X, SMALL.truth))])
def test_learners_that_read_no_target_label(learner):
    model = MetricClassifier(learner).fit(SMALL.X, SMALL.y, SMALL.domain)
    assert model.score(SMALL.X_new, SMALL.y_new) > 0.7


def test_true_target_labels_stay_unread_under_rtml():
    found, expected = (
        MetricClassifier(RTML()).fit(SMALL.X, y, SMALL.domain).predict_proba(SMALL.X_new)
        for y in (SMALL.truth, np.where(TARGET, -1, SMALL.truth))
    )
    assert np.array_equal(found, expected)


@pytest.mark.parametrize(("shift", "helps"), [(0, True), (1, False)])
def test_source_rows_answer_only_if_their_classes_mean_the_same(shift, helps):
    labels = np.r_[(Y[:300] + shift) % 10, Y[300:360]]
    model = MetricClassifier(TML()).fit(X[:360], labels, np.repeat([0, -1], [300, 60]))
    assert ("source rows" in model.choice_["answering"]) == helps
    assert model.score(*NEW) > (0.95 if helps else 0.82)


@pytest.mark.parametrize("count", [1, 4, 14])
def test_a_few_labels_do_not_hide_the_classes_that_they_missed(count):
    rows = slice(300 + count)
    model = MetricClassifier().fit(X[rows], Y[rows], np.repeat([0, -1], [300, count]))
    assert len(set(Y[300 : 300 + count])) < 10
    assert model.score(*NEW) > 0.95


@pytest.mark.parametrize(
    ("count", "shift"), [(1, 1), (15, 0)], ids=["other meanings", "too many to miss any"]
)
def test_classes_that_only_the_sources_have_are_not_predicted(count, shift):
    few = 300 + np.concatenate([np.flatnonzero(Y[300:] == digit)[:count] for digit in range(3)])
    labels = np.r_[(Y[:300] + shift) % 10, Y[few]]
    model = MetricClassifier().fit(np.r_[X[:300], X[few]], labels, np.repeat([0, -1], [300, len(few)]))
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(NEW[0][NEW[1] < 3], NEW[1][NEW[1] < 3]) > 0.7


def test_a_masked_target_under_the_classes_minus_one_and_one():
    model = MetricClassifier().fit(SMALL.X, np.where(TARGET, -1, 2 * (SMALL.truth > 0) - 1), SMALL.domain)
    assert (model.choice_["learner"], model.classes_.tolist()) == ("RTML", [-1, 1])


def test_unlabelled_rows_help():
    with_pool, without = (
        MetricClassifier().fit(X[:count], np.where(np.arange(count) < 50, Y[:count], -1))
        for count in (600, 50)
    )
    assert "unlabelled rows" in with_pool.choice_["answering"]
    assert with_pool.score(*NEW) > without.score(*NEW) + 0.03


def test_a_class_named_minus_one_does_not_vanish_in_silence():
    kept = Y[:400] < 4
    with pytest.warns(UserWarning, match="unlabeled=None if -1 is a class"):
        MetricClassifier().fit(X[:400][kept], Y[:400][kept] - 1)


def test_each_task_answers_with_its_own_classes():
    model = MetricClassifier(MultiTaskMetric()).fit(X[:100], Y[:100], Y[:100] // 5)
    assert model.score(*NEW, sample_domain=NEW[1] // 5) > 0.9
    assert not model.predict_proba(NEW[0], sample_domain=1)[:, :5].any()


def test_class_weight_finds_a_rare_class():
    rows = np.r_[np.flatnonzero(Y[:1000] != 8)[:300], np.flatnonzero(Y[:1000] == 8)[:3]]
    model, eights = MetricClassifier().fit(X[rows], Y[rows] == 8), NEW[0][NEW[1] == 8]
    plain = model.predict_proba(eights)
    weighted = model.set_params(class_weight={True: 7}).predict_proba(eights)
    np.testing.assert_allclose(weighted, normalize(plain * [1, 7], "l1"))
    assert model.set_params(class_weight="balanced").predict(eights).mean() > np.mean(plain[:, 1] > 0.5) + 0.2
    with pytest.raises(ValueError, match="class_weight names 'rare'"):
        model.set_params(class_weight={"rare": 2}).predict(eights)


def test_strangers_are_rejected_and_few_others():
    known, belongs = np.flatnonzero(Y < 6)[:120], NEW[1] < 6
    model = MetricClassifier(reject_rate=0.05, unknown=-1).fit(X[known], Y[known])
    cosines = (normalize(NEW[0]) @ normalize(X[known]).T).max(axis=1)
    assert roc_auc_score(belongs, model.score_samples(NEW[0])) >= roc_auc_score(belongs, cosines)
    answers = model.predict(NEW[0])
    rejected = answers == -1
    assert 0.02 <= rejected[belongs].mean() <= 0.09
    assert rejected[~belongs].mean() > 0.6
    assert np.array_equal(answers[~rejected], model.predict_proba(NEW[0]).argmax(axis=1)[~rejected])


@pytest.mark.parametrize(
    ("names", "unknown"),
    [("abc", "none of these"), ([0, 1, 2], None), ([0, 1, 2], "?"), (np.uint8([0, 1, 2]), -1), ("abc", -1)],
)
def test_no_label_is_changed_to_make_room_for_unknown(names, unknown):
    y = np.array(list(names))[SMALL.truth]
    model = MetricClassifier(None, reject_rate=0.05, unknown=unknown).fit(SMALL.X, y)
    assert model.predict(np.vstack([SMALL.X[:3], SMALL.X[0] + 1000])).tolist() == [*y[:3].tolist(), unknown]


def test_dirty_labels_and_copies_keep_the_accuracy():
    random = np.random.default_rng(0)
    noisy = np.where(random.random(400) < 0.35, random.integers(10, size=400), Y[:400])
    assert MetricClassifier().fit(X[:400], noisy).score(*NEW) > 0.9
    rows = np.arange(100).repeat(random.integers(5, 16, 100))
    near_copies = X[rows] + random.normal(scale=0.05, size=(len(rows), 64))
    for copies in (X[rows], near_copies):
        accuracy, loss = np.subtract(
            scores_of(MetricClassifier().fit(copies, Y[rows]), *NEW), scores_of(digits_model(), *NEW)
        )
        assert accuracy > -2
        assert loss < 0.05


@pytest.mark.parametrize(("width", "n_levels"), [(2, 2), (3, 3), (5, 2)])
def test_rows_of_few_distinct_values_keep_their_frequencies(width, n_levels):
    random = np.random.default_rng(0)
    rows = random.integers(n_levels, size=(3000, width))
    labels = rows[:, :2].sum(axis=1) % 2 ^ (random.random(3000) < 0.2)
    accuracy, loss = scores_of(MetricClassifier().fit(rows[:600], labels[:600]), rows[600:], labels[600:])
    assert accuracy > 77
    assert loss < 0.55  # The entropy of the labels is 0.50.


def test_landmarks_and_blocks_cost_little_and_threads_change_nothing(monkeypatch):
    exact = MetricClassifier(None).fit(X[:1000], Y[:1000])
    monkeypatch.setattr(views, "MOST_LANDMARKS", 200)
    model = MetricClassifier(None, n_threads=1).fit(X[:1000], Y[:1000])
    assert len(model._panels[0]["views"][0]["landmarks"]) == 200
    assert model.score(*NEW) > exact.score(*NEW) - 0.01
    whole = model.predict_proba(X)
    monkeypatch.setattr(task_model, "_TASK_PRODUCTS", 1)
    np.testing.assert_allclose(model.set_params(n_threads=3).predict_proba(X), whole, atol=1e-10)


def test_many_classes_need_no_table_of_rows_by_classes():
    random = np.random.default_rng(0)
    rows = random.normal(size=(5000, 8)) + 0.05 * random.normal(size=(3, 5000, 8))
    tracemalloc.start()
    try:
        model = MetricClassifier(None, n_threads=1).fit(np.vstack(rows[:2]), np.tile(np.arange(5000), 2))
        assert model.score(rows[2], np.arange(5000)) > 0.99
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * 5000 * 5000 / 2


def test_among_many_classes_the_answer_is_still_the_most_probable_one():
    random = np.random.default_rng(0)
    y = np.arange(600).repeat(random.integers(3, 7, 600))
    rows = random.normal(size=(600, 6))[y] + 0.4 * random.normal(size=(2, len(y), 6))
    model = MetricClassifier(None, class_weight=dict(enumerate(np.arange(600) % 5))).fit(rows[0], y)
    assert np.array_equal(model.predict(rows[1]), model.predict_proba(rows[1]).argmax(axis=1))


@pytest.mark.slow
def test_every_labelled_row_stays_a_reference_however_many_there_are():
    rows = np.random.default_rng(0).normal(size=(101_000, 6))
    model = MetricClassifier(None).fit(rows, rows[:, 0] > 0).partial_fit(rows[:5] + 1e-3, rows[:5, 0] > 0)
    assert len(model._panels[0]["views"][0]["points"]) == 101_005
